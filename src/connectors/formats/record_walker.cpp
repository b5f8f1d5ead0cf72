#include "connectors/formats/record_walker.hpp"

#include "connectors/contract/uri.hpp"
#include "connectors/formats/csv_fields.hpp"
#include "connectors/formats/encoding.hpp"
#include "connectors/formats/record_format.hpp"

namespace deltaic::connectors {
namespace {

enum Metadata : std::uint8_t { kMessageKey, kMessageTimestamp, kMessagePartition, kMessageOffset };

/// Passes on the fields of an object to one that has begun already.
class FieldsOnly final : public ValueTarget {
 public:
  explicit FieldsOnly(ValueTarget& object) : object_(object) {}
  ValueTarget& field(std::string_view key) override { return object_.field(key); }

 private:
  ValueTarget& object_;
};

bool has_own_format(const Block& block, std::string_view message) {
  return block.format && block.format->reads(message);
}

/// JSON needs no registry to be read.
std::string_view without_framing(std::string_view message) {
  const bool is_framed_json = has_registry_framing(message) && message.size() > kRegistryFraming &&
                              (message[kRegistryFraming] == '{' || message[kRegistryFraming] == '"');
  return is_framed_json ? message.substr(kRegistryFraming) : message;
}

std::string_view json_in(const Block& block, std::string_view message) {
  const std::string_view json = without_framing(message);
  if (!block.messages.empty() && has_registry_framing(json))
    throw BadRecord("it has the framing of a schema registry, and is no JSON object; set schema_registry");
  return json;
}

/// The JSON of a change event or its key, for which `room` may be used.
std::string_view event_json(const Block& block, std::string_view message, std::string& room) {
  if (message.empty() || !has_own_format(block, message)) return without_framing(message);
  room = block.format->as_connect_json(message).append(kBlockPadding, ' ');
  return std::string_view(room).substr(0, room.size() - kBlockPadding);
}

}  // namespace

/// Adds the values that are not in a record's text to each of its rows.
class RecordWalker::WithExtras final : public RowTarget, private ValueTarget {
 public:
  WithExtras(const RecordWalker& walker, const Block& block, std::size_t record, RowTarget& rows)
      : walker_(walker), block_(block), record_(record), rows_(rows) {}

  ValueTarget& begin_row(bool deletes) override {
    row_ = &rows_.begin_row(deletes);
    return block_.folder_values.empty() ? *row_ : *this;
  }
  void end_row() override {
    show_folder_values(block_, *row_);
    if (!walker_.metadata_.empty()) walker_.add_metadata(block_, record_, *row_);
    rows_.end_row();
  }
  void declare(const std::vector<store::Column>& columns) override { rows_.declare(columns); }
  bool has_column(std::string_view key) override { return rows_.has_column(key); }
  duckdb::LogicalType column_type(std::string_view key) override { return rows_.column_type(key); }
  void truncate() override { rows_.truncate(); }
  void keep_value(std::string_view key) override { rows_.keep_value(key); }
  void place_change(const LogPlace& place) override { rows_.place_change(place); }
  void claim_value(std::string_view key, bool needs_row) override { rows_.claim_value(key, needs_row); }
  void expect_row() override { rows_.expect_row(); }
  void end_snapshot() override { rows_.end_snapshot(); }
  void link_row(std::string_view change) override { rows_.link_row(change); }

 private:
  ValueTarget& field(std::string_view key) override {
    for (const Block::FolderValue& value : block_.folder_values) {
      if (duckdb::StringUtil::CIEquals(value.name.data(), value.name.size(), key.data(), key.size()))
        return discard_;
    }
    return row_->field(key);
  }

  const RecordWalker& walker_;
  const Block& block_;
  std::size_t record_;
  RowTarget& rows_;
  ValueTarget* row_ = nullptr;
  Discard discard_;
};

void show_folder_values(const Block& block, ValueTarget& row) {
  for (const auto& [name, text] : block.folder_values)
    text ? row.field(name).scalar({Scalar::Kind::kFolder, *text}) : row.field(name).null();
}

const std::vector<store::Column>& metadata_columns() {
  using duckdb::LogicalType;
  static const auto& columns = *new std::vector<store::Column>{{"_key", LogicalType::VARCHAR},
                                                               {"_timestamp", LogicalType::TIMESTAMP},
                                                               {"_partition", LogicalType::INTEGER},
                                                               {"_offset", LogicalType::BIGINT}};
  return columns;
}

RecordWalker::RecordWalker(const SourceSettings& settings) : settings_(settings) {
  for (std::size_t i = 0; is_kafka(settings.uri) && i < metadata_columns().size(); ++i) {
    if (settings.has_metadata || std::ranges::count(settings.declared, metadata_columns()[i].name) > 0)
      metadata_.push_back(i);
  }
  if (settings.format != InputFormat::kDebezium) return;
  std::vector<std::string> key = settings.key;
  for (const std::size_t column : metadata_) std::erase(key, metadata_columns()[column].name);
  events_.emplace(std::move(key));
}

void RecordWalker::walk(const Block& block, std::size_t record, RowTarget& rows) {
  if (metadata_.empty() && block.folder_values.empty()) return walk_record(block, record, rows);
  WithExtras extended(*this, block, record, rows);
  walk_record(block, record, extended);
}

void RecordWalker::walk_record(const Block& block, std::size_t record, RowTarget& rows) {
  const std::string_view text = block.text(block.records[record].text);
  const Block::Message* message = block.messages.empty() ? nullptr : &block.messages[record];
  if (events_) {
    std::array<std::string, 2> rooms;
    const std::string_view key =
        message != nullptr && message->key ? event_json(block, block.text(*message->key), rooms[0]) : "";
    if (block.is_compacted) events_->check_compaction_key(key);
    return events_->walk(json_in(block, event_json(block, text, rooms[1])), key, rows);
  }
  if (message != nullptr && message->is_tombstone) {
    if (settings_.key.empty()) return;
    walk_tombstone(block, *message, rows.begin_row(true));
  } else if (block.layout) {
    walk_cells(text, *block.layout, rows.begin_row(false));
  } else if (has_own_format(block, text)) {
    return block.format->walk(text, rows);
  } else if (settings_.format == InputFormat::kAvro) {
    throw BadRecord("it is not Avro in the framing of a schema registry");
  } else {
    walk_fields(json_in(block, text), rows.begin_row(false));
  }
  rows.end_row();
}

void RecordWalker::walk_cells(std::string_view text, const CsvLayout& layout, ValueTarget& row) const {
  if (!is_utf8(text)) throw BadRecord("it is not valid UTF-8; set encoding");
  CsvFields fields(text, layout.delimiter, settings_.escape.value_or(layout.escape));
  const std::vector<std::string>& nulls = settings_.null_cells;
  std::size_t count = 0;
  bool has_extra = false;
  for (; auto field = fields.next(); ++count) {
    if (layout.spaced && field->starts_with(' ')) field->remove_prefix(1);
    if (count >= layout.columns.size()) {
      has_extra |= !trimmed(*field).empty();
    } else if (field->empty() ? !nulls.empty() && count < layout.named_width
                              : nulls.empty() || std::ranges::count(nulls, trimmed(*field)) == 0) {
      row.field(layout.columns[count]).scalar({Scalar::Kind::kCell, *field, layout.delimiter});
    }
  }
  if (has_extra && layout.named_width == 1) {
    throw BadRecord("it has " + std::to_string(count) + " fields, but there is one column; if '" +
                    layout.delimiter + "' belongs to the value, set another delimiter");
  }
  if (has_extra || count < layout.named_width) {
    throw BadRecord("it has " + std::to_string(count) + (count == 1 ? " field" : " fields") +
                    ", but there are " + std::to_string(layout.named_width) + " columns");
  }
}

void RecordWalker::walk_fields(std::string_view json, ValueTarget& row) {
  FieldsOnly fields(row);
  json_.walk(json, fields);
}

void RecordWalker::walk_tombstone(const Block& block, const Block::Message& message, ValueTarget& row) {
  if (!message.key) throw BadRecord("it is a tombstone without a key");
  if (settings_.key == std::vector{metadata_columns()[kMessageKey].name}) return;
  if (const std::string_view own = block.text(*message.key); has_own_format(block, own))
    return block.format->walk_key(own, settings_.key.size() == 1 ? std::string_view(settings_.key[0]) : "",
                                  row);
  const std::string_view key = without_framing(block.text(*message.key));
  if (key.starts_with('{') || settings_.key.size() > 1) {
    walk_fields(key, row);
  } else if (is_utf8(key)) {
    const bool is_quoted = key.size() > 1 && key.starts_with('"') && key.ends_with('"');
    row.field(settings_.key[0])
        .scalar({Scalar::Kind::kCell, is_quoted ? key.substr(1, key.size() - 2) : key, ','});
  } else {
    throw BadRecord("its key is not UTF-8 text");
  }
}

void RecordWalker::add_metadata(const Block& block, std::size_t record, ValueTarget& row) const {
  const Block::Message& message = block.messages[record];
  for (const std::size_t column : metadata_) {
    ValueTarget& target = row.field(metadata_columns()[column].name);
    if ((column == kMessageKey && !message.key) || (column == kMessageTimestamp && message.timestamp < 0)) {
      target.null();
      continue;
    }
    std::string text;
    if (column == kMessageKey) {
      const std::string_view key = block.text(*message.key);
      text = has_own_format(block, key) ? block.format->as_text(key) : std::string(without_framing(key));
      if (!is_utf8(text)) throw BadRecord("its key is not UTF-8 text");
    } else if (column == kMessageTimestamp) {
      text = duckdb::Timestamp::ToString(duckdb::Timestamp::FromEpochMs(message.timestamp));
    } else {
      text = column == kMessagePartition ? std::to_string(message.partition)
                                         : std::to_string(block.records[record].place);
    }
    target.scalar({column < kMessagePartition ? Scalar::Kind::kString : Scalar::Kind::kNumber, text});
  }
}

}  // namespace deltaic::connectors
