#include "connectors/files/folder_values.hpp"

#include <duckdb/common/hive_partitioning.hpp>

#include "connectors/formats/encoding.hpp"
#include "deltaic/error.hpp"

namespace deltaic::connectors {

std::vector<Block::FolderValue> folder_values(const std::string& uri, const std::string& path) {
  using duckdb::HivePartitioning;
  const auto folder_start = [&](std::size_t end) { return end == 0 ? 0 : path.rfind('/', end - 1) + 1; };
  const std::string folder = uri + '/';
  std::size_t start = folder_start(std::ranges::mismatch(path, folder).in1 - path.begin());
  // Folders further up belong to the place of the project, which may move.
  while (start > 1 && path.find('=', folder_start(start - 1)) < start) start = folder_start(start - 1);
  std::vector<Block::FolderValue> values;
  for (const auto& [name, text] : HivePartitioning::Parse(path.substr(start))) {
    const auto refuse = [&, &column = name] {
      throw InputError("a folder of the partition " + as_utf8(column) +
                       " has a name that is not UTF-8; rename it");
    };
    if (!is_utf8(name) || !is_utf8(text)) refuse();
    values.push_back({name});
    try {
      if (text != HivePartitioning::DEFAULT_PARTITION_NAME)
        values.back().text = HivePartitioning::Unescape(text);
    } catch (const duckdb::Exception&) {
      refuse();
    }
  }
  return values;
}

bool is_in_other_partition(const SourceSettings& settings, const std::string& from, const std::string& to) {
  for (const auto& old : folder_values(settings.uri, from)) {
    const auto is_it = [&](const std::string& name) { return duckdb::StringUtil::CIEquals(name, old.name); };
    if (!settings.declared.empty() && std::ranges::none_of(settings.declared, is_it)) continue;
    for (const auto& now : folder_values(settings.uri, to)) {
      if (is_it(now.name) && now.text != old.text) return true;
    }
  }
  return false;
}

}  // namespace deltaic::connectors
