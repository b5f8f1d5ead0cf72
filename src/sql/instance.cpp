#include "sql/instance.hpp"

#include <cstdlib>

#include <duckdb/main/extension/extension_loader.hpp>
#include <duckdb/optimizer/optimizer_extension.hpp>

#include "sql/catalog.hpp"
#include "sql/clock_setting.hpp"
#include "sql/clock_watch.hpp"
#include "sql/confinement.hpp"
#include "sql/digest.hpp"
#include "sql/folds.hpp"
#include "sql/key_join.hpp"
#include "sql/rejects.hpp"
#include "sql/scan_function.hpp"
#include "sql/sequences.hpp"
#include "sql/session.hpp"
#include "sql/spill_folder.hpp"
#include "sql/table_functions.hpp"
#include "sql/time_series.hpp"
#include "sql/time_windows.hpp"

namespace deltaic::sql {

duckdb::shared_ptr<duckdb::DatabaseInstance> start_instance() {
  duckdb::DBConfig config;
  config.SetOptionByName("autoinstall_known_extensions", duckdb::Value::BOOLEAN(false));
  const std::string spill_folder = spill_folder_name();
  config.options.temporary_directory = spill_folder;
  if (const char* limit = std::getenv("DELTAIC_MEMORY_LIMIT"); limit != nullptr && *limit != 0) {
    try {
      config.SetOptionByName("memory_limit", duckdb::Value(limit));
    } catch (const duckdb::Exception&) {
      throw QueryError(std::string("the memory limit must be a size such as 512MB or 4GiB, not ") + limit);
    }
  }
  use_store_catalog(config);
  config.file_system = Confinement::file_system();
  duckdb::DuckDB started(kCatalogName, &config);
  keep_private(*started.instance, spill_folder);
  Confinement::guard_plans(*started.instance);

  duckdb::ExtensionLoader loader(*started.instance, "deltaic");
  loader.RegisterFunction(scan_function());
  register_table_functions(loader);
  register_digest(loader);
  register_folds(loader);
  register_time_windows(loader);
  register_rejects(loader);
  register_clock_setting(started.instance->config);
  duckdb::OptimizerExtension watcher;
  watcher.pre_optimize_function = [](duckdb::OptimizerExtensionInput& input,
                                     duckdb::unique_ptr<duckdb::LogicalOperator>& plan) {
    if (const Session* session = Session::find(input.context)) session->show_to_watchers(*plan);
  };
  watcher.optimize_function = [](duckdb::OptimizerExtensionInput& input,
                                 duckdb::unique_ptr<duckdb::LogicalOperator>& plan) {
    look_up_joined_keys(input.context, *plan);
  };
  duckdb::OptimizerExtension::Register(started.instance->config, std::move(watcher));
  const duckdb::Connection first(started);
  first.context->RunFunctionInTransaction([&] {
    ClockWatch::install(*first.context);
    install_sequence_functions(*first.context);
    mend_time_series(*first.context);
  });
  return started.instance;
}

}  // namespace deltaic::sql
