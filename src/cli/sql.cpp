/// The commands that print the rows of queries.
#include <unistd.h>

#include <iostream>

#include "call_monitor.hpp"
#include "commands.hpp"

namespace deltaic::cli {

void sql(const Common& common, const std::optional<std::string>& script) {
  auto store = Store::open(common.store);
  const auto format = common.format.value_or(Format::kTable);
  const auto is_missing = [&] { return !std::filesystem::exists(common.store); };
  if (!script && isatty(STDIN_FILENO) != 0) {
    if (is_missing()) warn("there is no store in " + common.store + "; the first write makes one");
    return shell(store, format);
  }
  CallMonitor monitor(store);
  const auto print = [&](const Result& result) {
    monitor.print([&] {
      if (result.is_query()) result.write(std::cout, format);
    });
  };
  try {
    store.sql(script ? *script : read_script(std::cin, "standard input"),
              {.on_result = print, .on_warning = warn});
  } catch (const QueryError& error) {
    if (!is_missing() || std::string_view(error.what()).find("does not exist") == std::string_view::npos)
      throw;
    throw QueryError("there is no store in " + common.store + ": " + error.what());
  }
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

void backup(const Common& common, const std::filesystem::path& folder, std::optional<std::uint64_t> keep) {
  const std::uint64_t version = Store::open(common.store, {.read_only = true}).backup(folder);
  std::cout << "Copied version " << version << " to " << printable(folder.string()) << '\n';
  if (const std::uint64_t removed = keep ? prune_backups(folder, *keep) : 0; removed > 0)
    std::cout << "Removed " << removed << (removed == 1 ? " older backup\n" : " older backups\n");
}

void restore(const Common& common, const std::string& uri, const RestoreOptions& options) {
  const std::uint64_t version = deltaic::restore(uri, common.store, options);
  std::cout << "Restored version " << version << " to " << printable(common.store) << '\n';
}

}  // namespace deltaic::cli
