// A run is a list of tasks: the statements of its SQL files, and the steps of its programs.
#pragma once

#include "deltaic/pipeline.hpp"
#include "sql/statement.hpp"

namespace deltaic::projects {

/// A `CREATE` of something that a store keeps.
struct Creation {
  store::Category category;
  /// As `Kind::name` gives it.
  std::string kind;
  store::Name name;
  bool or_replace = false;
  bool if_not_exists = false;
  /// From the word after `CREATE [OR REPLACE]`.
  std::string body;
  /// A table that is filled by a query.
  bool has_query = false;
  /// A table whose rows a `SYNC` of the run decides alone.
  bool is_synced = false;
  /// That `SYNC` is all its definition, so its columns are those of the query in each run.
  bool follows_query = false;

  /// What to keep under `sql::script_note`. It also holds the stored SQL, so that it no longer fits an object
  /// that was replaced by hand.
  std::string note_for(const store::Object& object) const;
};

/// What a text may refer to.
struct Mentions {
  /// As `relations_read` gives them.
  std::vector<store::Name> relations;
  /// Each may be a macro, a type or a sequence, or only look like one.
  std::vector<std::pair<store::Category, store::Name>> others;
  /// It makes a query or a name out of text, and so may read any relation.
  bool may_read_any = false;
};

struct Task {
  enum class Sort : std::uint8_t {
    /// It says what an object is, and may run wherever that can be done.
    kDefinition,
    /// It changes the meaning of later statements, as `SET` and `ATTACH` do.
    kSetting,
    /// These two keep their order.
    kAction,
    kStep,
  };

  Sort sort = Sort::kAction;
  /// As it was given. Empty for a script that has none.
  std::filesystem::path file;
  std::size_t line = 0;
  std::string text;
  /// Its first word, in lower case.
  std::string verb;
  /// `CREATE OR REPLACE TABLE` has one too, but is an action.
  std::optional<Creation> creation;
  bool creates_index = false;
  /// A `SYNC` that alone fills a table of the project's. The readers in other files can draw it forward.
  bool fills_model = false;
  /// The object whose rows it writes, or which it alters or drops.
  std::optional<store::Name> target;
  /// Of a renaming.
  std::optional<store::Name> new_name;
  /// Of a `SYNC` or a materialized view.
  std::string query;
  Mentions mentions;
  std::optional<ProgramStep> step;

  bool writes_rows() const { return target && verb != "alter" && verb != "drop" && verb != "comment"; }
  /// Whether it is a step with this name among its words.
  bool may_use(const store::Name& name) const;
  /// For a `creation`: whether the object was made by other text. A view's options do not count.
  bool differs_from(const store::Transaction& transaction, const store::Object& object) const;
  /// What its report calls it.
  std::string name() const;
  /// Such as `line 3 of orders.sql`.
  std::string place() const;
};

/// A syntax error anywhere is a `QueryError` that names its place.
std::vector<Task> tasks_of_script(duckdb::Connection& parser, const std::string& script,
                                  const std::filesystem::path& file);

/// Of the statement that created a plain view or a macro.
Mentions mentions_in(duckdb::Connection& parser, const std::string& statement);

/// The same for two statements that differ only in spacing, comments and the case of their words.
std::string canonical_text(const std::string& statement);

}  // namespace deltaic::projects
