/// What pipelines in both languages share.
#include "deltaic/pipeline.hpp"

#include <sstream>

#include "database/store_impl.hpp"
#include "database/trial.hpp"
#include "deltaic/query.hpp"
#include "deltaic/text.hpp"
#include "sql/statement.hpp"

namespace deltaic {

std::vector<StepReport> refresh_pipeline(Store& store) {
  std::vector<StepReport> reports;
  for (const auto& view : store.refresh()) {
    if (view.strategy != Strategy::kSkipped)
      reports.push_back({view.name, to_string(view.strategy), view.rows_out, view.seconds});
  }
  return reports;
}

void load_stand_in(Store& store, const std::string& table, const std::string& file) {
  store.impl_->call(database::begin_trial);
  const auto rows = query({.sql = "FROM sample", .dimensions = {{"sample", {file}}}});
  const auto name = sql::parse_name(table);
  const bool exists =
      store.sql("FROM deltaic_objects() WHERE lower(name) = lower(?)", {.params = {name.to_string()}})
          .row_count() > 0;
  Arguments arguments;
  arguments.tables.emplace("deltaic_sample", rows.arrow());
  store.sql((exists ? "INSERT INTO " : "CREATE TABLE ") + name.to_sql() + (exists ? " BY NAME" : " AS") +
                " FROM deltaic_sample",
            std::move(arguments));
}

std::string preview(Store& store) {
  constexpr std::uint64_t kRowsShown = 10;
  std::ostringstream text;
  for (const auto& row : store.sql("SELECT name FROM deltaic_objects() WHERE kind <> 'sink'").fetchall()) {
    const auto& name = std::get<std::string>(row[0]);
    text << '\n' << printable(name) << ":\n";
    store.read_table(name).write(text, Format::kTable, kRowsShown);
  }
  return std::move(text).str();
}

}  // namespace deltaic
