#include "connectors/kafka/kafka_messages.hpp"

#include "connectors/avro/avro_writer.hpp"

namespace deltaic::connectors {

MessageWriter::MessageWriter(duckdb::ClientContext& context, const Output::Columns& columns, bool is_key,
                             SchemaRegistry* registry, const std::string& topic)
    : context_(context) {
  std::vector<std::string> names;
  Types types;
  for (std::size_t i = 0; i < (is_key ? columns.key.size() : columns.names.size()); ++i) {
    names.push_back(columns.names[taken_.emplace_back(is_key ? columns.key[i] : i)]);
    types.push_back(columns.types[taken_.back()]);
  }
  if (registry == nullptr) {
    json_ = ndjson_formatter(context, names);
  } else {
    framing_ = registry->framing_for(topic + (is_key ? "-key" : "-value"),
                                     avro_schema_for(is_key ? "Key" : "Value", names, types));
  }
}

const std::vector<std::string_view>& MessageWriter::write(duckdb::DataChunk& rows) {
  duckdb::DataChunk part;
  for (const std::size_t column : taken_) part.data.push_back(duckdb::Vector::Ref(rows.data[column]));
  part.SetCardinalityUnsafe(rows.size());
  bytes_.clear();
  messages_.clear();
  if (json_) {
    json_->append(part, bytes_);
    for (std::string_view lines = bytes_; !lines.empty(); lines.remove_prefix(messages_.back().size() + 1))
      messages_.push_back(lines.substr(0, lines.find('\n')));
    return messages_;
  }
  const AvroRows encoded(context_, part);
  std::vector<std::size_t> ends{0};
  for (std::size_t row = 0; row < rows.size(); ++row) {
    encoded.append(row, bytes_ += framing_);
    ends.push_back(bytes_.size());
  }
  for (std::size_t row = 0; row < rows.size(); ++row)
    messages_.emplace_back(bytes_.data() + ends[row], ends[row + 1] - ends[row]);
  return messages_;
}

}  // namespace deltaic::connectors
