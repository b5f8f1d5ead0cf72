// libFuzzer's entry. FUZZ_TARGET names the target.
#include "fuzz.hpp"

namespace deltaic::fuzz {

database::Connection& connection() {
  // Never destroyed: at exit, DuckDB's destructor would write to a thread-local that has already gone.
  static store::ScratchFolder folder;
  static auto* const instance =
      new database::Connection(database::Database::open(folder.folder() / "store"), {});
  return *instance;
}

}  // namespace deltaic::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  using namespace deltaic::fuzz;
  static const auto target = [] {
    const std::map<std::string_view, void (*)(std::string_view)> targets{
        {"text", read_text},       {"avro", read_avro},       {"statements", parse_statements},
        {"records", read_records}, {"columns", read_columns}, {"rows", round_trip_rows},
        {"runs", round_trip_runs}, {"wire", read_wire}};
    const char* name = std::getenv("FUZZ_TARGET");
    return targets.at(name != nullptr ? name : "text");
  }();
  target({bytes, size});
  return 0;
}
