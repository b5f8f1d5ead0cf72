/// The commands that print the rows of queries.
#include <unistd.h>

#include <iostream>

#include "call_monitor.hpp"
#include "commands.hpp"

namespace deltaic::cli {

void run_script(Store& store, const std::string& script, Format format, bool takes_ctrl_c) {
  CallMonitor monitor(store, takes_ctrl_c);
  const auto print = [&](const Result& result) {
    monitor.print([&] {
      if (result.is_query()) result.write(std::cout, format);
    });
  };
  store.sql(script, {.on_result = print, .on_warning = warn});
}

void list_objects(Store& store, Format format) {
  store.sql("FROM deltaic_objects() ORDER BY name").write(std::cout, format);
}

void sql(const Common& common, const std::optional<std::string>& script) {
  auto store = Store::open(common.store);
  const auto format = common.format.value_or(Format::kTable);
  if (!script && isatty(STDIN_FILENO) != 0) return shell(store, format);
  run_script(store, script ? *script : read_script(std::cin, "standard input"), format);
}

void status(const Common& common) {
  Store store = Store::open(common.store, {.read_only = true});
  list_objects(store, common.format.value_or(Format::kTable));
  const auto failing = store.sql("FROM deltaic_objects() WHERE error IS NOT NULL").row_count();
  if (failing > 0) throw Error(std::to_string(failing) + " failing");
}

void graph(const Common& common, GraphFormat format) {
  std::cout << Store::open(common.store, {.read_only = true}).graph(format);
}

void backup(const Common& common, const std::filesystem::path& folder) {
  const std::uint64_t version = Store::open(common.store, {.read_only = true}).backup(folder);
  std::cout << "Copied version " << version << " to " << printable(folder.string()) << '\n';
}

}  // namespace deltaic::cli
