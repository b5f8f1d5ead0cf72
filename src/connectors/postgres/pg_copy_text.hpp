// Our types and values as PostgreSQL's, for a sink.
#pragma once

#include "connectors/postgres/pg_connection.hpp"

namespace deltaic::connectors {

/// As `format_type` spells it. None if PostgreSQL would round its values.
std::optional<std::string> postgres_type_for(const duckdb::LogicalType& type);

/// Whether a column of type `given` either holds a value of type `wanted` exactly, or refuses it.
bool holds_exactly(std::string_view given, std::string_view wanted);

/// The lines of COPY's text format for a batch, without their ends.
class CopyLines {
 public:
  /// It takes as many columns as there are names. Those are for messages.
  CopyLines(duckdb::ClientContext& context, duckdb::DataChunk& rows, std::span<const std::string> names);

  void append(std::size_t row, std::string& out) const;

 private:
  std::span<const std::string> names_;
  std::vector<duckdb::Vector> texts_;
};

}  // namespace deltaic::connectors
