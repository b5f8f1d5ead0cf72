#pragma once

#include "connectors/avro/schema_registry.hpp"
#include "connectors/contract/output.hpp"
#include "connectors/formats/formatter.hpp"

namespace deltaic::connectors {

/// Writes some columns of rows as the keys or the values of messages: in JSON, or with a registry in Avro.
class MessageWriter {
 public:
  /// It registers the schema of the keys, or of the values, under the subject that Confluent's clients use.
  MessageWriter(duckdb::ClientContext& context, const Output::Columns& columns, bool is_key,
                SchemaRegistry* registry, const std::string& topic);

  /// One for each row, lent until the next call.
  const std::vector<std::string_view>& write(duckdb::DataChunk& rows);

 private:
  duckdb::ClientContext& context_;
  std::vector<std::size_t> taken_;
  /// One of these two is set.
  std::unique_ptr<Formatter> json_;
  std::string framing_;
  std::string bytes_;
  std::vector<std::string_view> messages_;
};

}  // namespace deltaic::connectors
