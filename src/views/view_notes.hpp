// What a view stores beside its query, so that every later process makes the same plan of it.
//
// The format is varints, and texts as a varint size and bytes: the number of settings, then each one's name
// and value; the number of inputs, then each one's id, columns and rows; the length of the join order, then
// its numbers; the number of named columns, where format 1 ends; a one if the view is of that format; the
// ordered stream; the number of guesses, then the bits of each; a one if it ends at the head. Fields may be
// added at the end.
#pragma once

#include <map>
#include <string>

#include "plan/planner.hpp"

namespace deltaic::views {

/// Values of DuckDB's settings and variables, by name.
using Settings = std::map<std::string, std::string>;

struct ViewNotes {
  struct Input {
    /// The least id of a column that it did not have. Later ones do not exist for the view, even for `SELECT
    /// *`.
    std::size_t columns = 0;
    /// How many rows it had when the joins were ordered.
    std::uint64_t rows = 0;
  };

  /// Those that change what a query means, such as the time zone.
  Settings settings;
  std::map<store::ObjectId, Input> inputs;
  plan::Choices choices;
  /// How many of the first columns have their names from the statement, not from the query.
  std::size_t named_columns = 0;
  /// For a job: the name of its stream. Rows then count in the order in which they came, as in a plain run.
  std::string ordered_stream;
  /// As in `plan::BoundQuery`.
  bool is_of_format_1 = false;

  std::string encode() const;
  static ViewNotes decode(const std::string& bytes);
};

/// The present values of the settings that change what a query means.
Settings settings_of(duckdb::ClientContext& context);

/// Drops the variables that the SQL of `text` cannot read, since any may hold a secret.
void keep_variables_used(Settings& settings, const std::string& text);

/// Gives a connection other settings while it lives.
class SettingsScope {
 public:
  SettingsScope(duckdb::Connection& connection, const Settings& settings);
  SettingsScope(const SettingsScope&) = delete;
  SettingsScope& operator=(const SettingsScope&) = delete;
  ~SettingsScope();

 private:
  duckdb::Connection& connection_;
  Settings replaced_;
};

}  // namespace deltaic::views
