// The rows after each step of a chain: a query over stored tables, and which records they came from. The
// steps that need no function are here, as calls on a `Frame`.
#pragma once

#include <set>

#include "database/connection.hpp"
#include "deltaic/chain.hpp"
#include "frames/compiler/frame.hpp"

namespace deltaic::frames::chains {

using Texts = std::vector<std::string>;

/// Every relation has this column beside its own. It is a digest of which records a row came from, and of the
/// fields by which those count as edited. A result for a tied field is good for as long as it stays the same.
inline constexpr const char* kRecord = "_deltaic_record";

struct Relation {
  /// Binds `query`, whose rows come from `inputs`. A column counts as compared if it is in all the inputs
  /// that have it.
  static Relation of(database::Connection& connection, std::string query,
                     std::initializer_list<const Relation*> inputs);

  bool has(const std::string& column) const;
  bool has_fields(const Texts& fields) const;
  /// Quoted.
  Texts all_columns() const;
  /// SQL for a column or a path into one, if there is such a field.
  std::optional<std::string> find_field(const std::string& field) const;
  /// The same, or a `QueryError` that says which `option` named it.
  Texts require_fields(const Texts& fields, const std::string& option) const;
  /// Takes what is no field as SQL.
  Texts expressions(const Texts& fields) const;
  duckdb::LogicalType type_of(const std::string& field) const;
  /// Whether `kRecord` already answers for changes to this field.
  bool is_compared(const std::string& field) const;
  /// Whether a function that is given this field may depend on more of its record than the value.
  bool is_tied(const std::string& field) const;
  /// For the next step, with `kRecord` as its last column.
  Frame frame() const;
  std::string from() const { return " FROM (" + query + ")"; }

  std::string query;
  /// Without `kRecord`.
  std::vector<store::Column> columns;
  /// The columns that came straight from a source, under their own names, and on the left of any merge.
  duckdb::case_insensitive_set_t compared;
  /// The columns that name a file or were computed from one that does, and those of a source whose
  /// `delta_compare` says what counts as an edit.
  duckdb::case_insensitive_set_t tied;
  /// How each of its sources was read.
  std::vector<ReadOptions> sources;
};

/// SQL, from lists of it.
std::string joined(const Texts& texts, const std::string& separator = ", ");
std::string digest_of(const Texts& values);
/// Pairs of values, each from its own side, are equal or both NULL.
std::string same_values(const Texts& left, const Texts& right);
/// `values` under the names `stem0`, `stem1` and so on, and those names.
Texts numbered(const std::string& stem, const Texts& values);
Texts numbered_names(const std::string& stem, std::size_t count);

/// The same rows, where each is a record of its own that any change edits.
Relation as_new_records(database::Connection& connection, const std::string& query, const Relation& input);
/// Unlike a builder's, a chain's expressions may be any SQL over the rows of one relation.
ScopeColumn computed(const std::string& name, const std::string& expression);
/// Refuses a name that is not the user's to give.
void check_column_name(const std::string& name);
/// The columns of `input`, with `value` in place of `column` or at the end.
Texts with_column(const Relation& input, const std::string& column, const std::string& value);

Relation filter(database::Connection& connection, const Relation& input, const std::string& predicate);
Relation mutate(database::Connection& connection, const Relation& input, const std::string& column,
                const std::string& expression);
Relation select(database::Connection& connection, const Relation& input, const Texts& fields);
Relation distinct(database::Connection& connection, const Relation& input, const Texts& fields);
Relation limit(database::Connection& connection, const Relation& input, std::uint64_t count);
Relation group_by(database::Connection& connection, const Relation& input, const Texts& by,
                  const Named<std::string>& metrics);

}  // namespace deltaic::frames::chains
