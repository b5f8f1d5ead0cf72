#include "streams/sources/lacking_files.hpp"

#include "connectors/files/listing.hpp"

namespace deltaic::streams {
namespace {

struct LackingFiles {
  std::string first;
  std::size_t count = 0;

  auto operator<=>(const LackingFiles&) const = default;
};

/// By column.
std::map<std::size_t, LackingFiles> find_lacking_files(const connectors::SourceSettings& settings,
                                                       const Intake::Taken& taken) {
  std::map<std::size_t, LackingFiles> lacking;
  for (auto next = taken.arrivals.begin(); next != taken.arrivals.end();) {
    const auto& [block, decoded] = *next++;
    if (!block.starts_file || decoded.rows.empty() || decoded.absent.empty()) continue;
    std::vector<std::size_t> absent = decoded.absent;
    for (; next != taken.arrivals.end() && next->block.file == block.file; ++next)
      std::erase_if(absent, [&](std::size_t column) {
        return !std::ranges::binary_search(next->decoded.absent, column);
      });
    // A key of JSON may be in any record, so only all of a file can lack it. A log is never all there.
    const bool has_header = block.layout || !block.columns.empty();
    const bool is_whole = next != taken.arrivals.end() || taken.is_at_end;
    if (!has_header && (!is_whole || connectors::names_one_file(settings.uri))) continue;
    for (const std::size_t column : absent) ++lacking.try_emplace(column, block.place()).first->second.count;
  }
  return lacking;
}

}  // namespace

void report_lacking_files(const Host& host, const store::Object& source,
                          const connectors::SourceSettings& settings, const connectors::Spellings& spellings,
                          const Intake::Taken& taken) {
  if (settings.format == connectors::InputFormat::kDebezium) return;
  std::map<LackingFiles, duckdb::vector<std::string>> columns;
  for (const auto& [column, files] : find_lacking_files(settings, taken)) {
    const std::string& name = source.definition->columns[column].name;
    if (settings.declared.empty() || spellings.found_columns.contains(name)) columns[files].push_back(name);
  }
  for (const auto& [files, names] : columns) {
    const std::size_t others = files.count - 1;
    host.warn(source.name() + ": " + files.first +
              (others == 0 ? " lacks"
                           : " and " + std::to_string(others) +
                                 (others == 1 ? " more file lack" : " more files lack")) +
              (names.size() == 1 ? " the column " : " the columns ") + duckdb::StringUtil::Join(names, ", ") +
              ", so those rows have NULL there");
  }
}

}  // namespace deltaic::streams
