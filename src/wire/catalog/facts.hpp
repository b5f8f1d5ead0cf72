#pragma once

#include <unordered_map>

#include "sql/session.hpp"

namespace deltaic::wire {

/// A store's definitions in PostgreSQL's terms, from which views.sql makes its catalogs.
struct Facts {
  /// Call inside a statement.
  explicit Facts(sql::Session& session);

  struct Shape {
    std::vector<std::string> names;
    Types types;
  };
  /// Of one of the tables, or a `QueryError`.
  static const Shape& shape_of(const std::string& table);
  /// Of a relation's name as SQL has it, which may lack its schema. None if there is no such.
  std::optional<std::string> oid_of(duckdb::ClientContext& context, const std::string& name) const;

  std::map<std::string, std::vector<std::vector<duckdb::Value>>> tables;
  /// For the functions that take an oid, by a question and that: `name 16640` is the name of a relation.
  std::unordered_map<std::string, std::string> answers;
};

}  // namespace deltaic::wire
