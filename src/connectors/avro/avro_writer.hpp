#pragma once

#include "connectors/formats/formatter.hpp"
#include "zset/batch.hpp"

namespace deltaic::connectors {

void append_avro_number(std::int64_t value, std::string& out);
/// After their count.
void append_avro_bytes(std::string_view bytes, std::string& out);

/// The schema of records with these columns. Each field may be null, and is so by default, so that one can be
/// added. An `InputError` if a column or a field has a name that Avro does not allow.
std::string avro_schema_for(const std::string& record, const std::vector<std::string>& names,
                            const Types& types);

/// The rows of a batch in the binary encoding of that schema.
class AvroRows {
 public:
  AvroRows(duckdb::ClientContext& context, duckdb::DataChunk& rows);

  void append(std::size_t row, std::string& out) const;

 private:
  std::vector<duckdb::Vector> columns_;
};

}  // namespace deltaic::connectors
