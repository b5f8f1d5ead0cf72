/// Rows as text, for results and for sinks.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include <duckdb.hpp>

namespace deltaic::connectors {

/// Appends rows to a buffer, one line each. The context supplies the time zone, and must outlive it.
class Formatter {
 public:
  virtual ~Formatter() = default;
  /// What precedes the first row of a file.
  virtual std::string header() const { return {}; }
  virtual void append(duckdb::DataChunk& rows, std::string& out) = 0;
};

/// Both give the bytes of DuckDB's `COPY TO`.
std::unique_ptr<Formatter> ndjson_formatter(duckdb::ClientContext& context,
                                            const std::vector<std::string>& names);
std::unique_ptr<Formatter> csv_formatter(duckdb::ClientContext& context,
                                         const std::vector<std::string>& names);

/// With its quotes.
void append_json_string(std::string_view text, std::string& out);

/// `values` as a flat vector of `type`.
duckdb::Vector flat_cast(duckdb::ClientContext& context, duckdb::Vector& values,
                         const duckdb::LogicalType& type, std::size_t size);

inline std::string_view text_at(const duckdb::Vector& flat, std::size_t row) {
  const auto& text = duckdb::FlatVector::GetData<duckdb::string_t>(flat)[row];
  return {text.GetData(), text.GetSize()};
}

}  // namespace deltaic::connectors
