#pragma once

#include "connectors/contract/settings.hpp"

namespace deltaic::connectors {

/// What a source's records are read as.
struct Schema {
  std::vector<store::Column> columns;
  /// Numbers of columns.
  std::vector<std::size_t> key;
  /// A name, or empty.
  std::string event_time;
  Spellings spellings;

  std::optional<std::size_t> find(std::string_view name) const {
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (duckdb::StringUtil::CIEquals(columns[i].name, std::string(name))) return i;
    }
    return std::nullopt;
  }
  /// Whether the user chose the type of a column, which then never changes.
  static bool is_declared(const std::string& column, const SourceSettings& settings) {
    return !settings.declared.empty() || settings.types.contains(duckdb::StringUtil::Lower(column));
  }
  /// The type of a column, with `SQLNULL` for each part that has only been NULL. Such a part is stored as
  /// text until its first value comes.
  duckdb::LogicalType known_type(std::size_t number, const SourceSettings& settings) const;
  void set_known_type(std::size_t number, const duckdb::LogicalType& type);

  bool operator==(const Schema&) const = default;
};

/// A type for the values of both known types, in each part where they are of one sort, and else `current`.
duckdb::LogicalType common_type(const duckdb::LogicalType& current, const duckdb::LogicalType& other);

}  // namespace deltaic::connectors
