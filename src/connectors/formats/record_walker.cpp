#include "connectors/formats/record_walker.hpp"

#include "connectors/formats/csv_fields.hpp"
#include "connectors/formats/encoding.hpp"
#include "connectors/uri.hpp"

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

/// Finds the parts of a Debezium event, with or without its schema around it.
class ChangeEvent final : public ValueTarget {
 public:
  struct Part final : ValueTarget {
    Part() : ValueTarget(true) {}
    void scalar(const Scalar& value) override { json = value.text; }
    std::string_view json;
  };

  ValueTarget& field(std::string_view key) override {
    if (key == "payload") return *this;
    if (key == "before") return before;
    if (key == "after") return after;
    return key == "op" ? static_cast<ValueTarget&>(operation) : discard_;
  }

  Part before;
  Part after;
  Part operation;

 private:
  Discard discard_;
};

/// The key of a Debezium message, which may have its schema around it too.
class ChangeKey final : public ValueTarget {
 public:
  explicit ChangeKey(ValueTarget& row) : fields_(row) {}
  ValueTarget& field(std::string_view key) override {
    if (key == "schema") return discard_;
    return key == "payload" ? fields_ : fields_.field(key);
  }

 private:
  FieldsOnly fields_;
  Discard discard_;
};

void walk_cells(std::string_view text, const CsvLayout& layout, ValueTarget& row) {
  if (!is_utf8(text)) throw BadRecord("it is not valid UTF-8; set encoding");
  CsvFields fields(text, layout.delimiter);
  std::size_t count = 0;
  bool has_extra = false;
  for (; auto field = fields.next(); ++count) {
    if (layout.spaced && field->starts_with(' ')) field->remove_prefix(1);
    if (count >= layout.columns.size()) {
      has_extra |= !trimmed(*field).empty();
    } else if (!field->empty()) {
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

}  // namespace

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
}

void RecordWalker::walk(const Block& block, std::size_t record, RowTarget& rows) {
  const std::string_view text = block.text(block.records[record].text);
  const auto add_row = [&](bool deletes, const auto& fill) {
    ValueTarget& row = rows.begin_row(deletes);
    fill(row);
    if (!metadata_.empty()) add_metadata(block, record, row);
    rows.end_row();
  };
  const auto add_object = [&](bool deletes, std::string_view json) {
    add_row(deletes, [&](ValueTarget& row) { walk_fields(json, row); });
  };

  if (!block.messages.empty() && block.messages[record].is_tombstone) {
    if (!settings_.key.empty())
      add_row(true, [&](ValueTarget& row) { walk_tombstone(block, block.messages[record], row); });
  } else if (block.layout) {
    add_row(false, [&](ValueTarget& row) { walk_cells(text, *block.layout, row); });
  } else if (settings_.format != InputFormat::kDebezium) {
    add_object(false, text);
  } else if (text != "null") {
    ChangeEvent event;
    json_.walk(text, event);
    const std::string_view operation = event.operation.json;
    if (operation == R"("t")")
      throw BadRecord("it truncates the table, which a source cannot follow; create the source again");
    if (operation.size() != 3 || operation.find_first_of("crud") != 1)
      throw BadRecord("it is not a Debezium event whose op is c, r, u or d");
    // An update may change the key.
    if (operation[1] == 'd' || !event.before.json.empty()) add_object(true, event.before.json);
    if (operation[1] != 'd') add_object(false, event.after.json);
  }
}

void RecordWalker::walk_fields(std::string_view json, ValueTarget& row) {
  FieldsOnly fields(row);
  json_.walk(json, fields);
}

void RecordWalker::walk_tombstone(const Block& block, const Block::Message& message, ValueTarget& row) {
  if (!message.key) throw BadRecord("it is a tombstone without a key");
  if (settings_.key == std::vector{metadata_columns()[kMessageKey].name}) return;
  const std::string_view key = block.text(*message.key);
  if (settings_.format == InputFormat::kDebezium && key.starts_with('{')) {
    ChangeKey fields(row);
    json_.walk(key, fields);
  } else if (key.starts_with('{') || settings_.key.size() > 1) {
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
    std::string text;
    if (column == kMessageKey) {
      if (!message.key) continue;
      text = block.text(*message.key);
      if (!is_utf8(text)) throw BadRecord("its key is not UTF-8 text");
    } else if (column == kMessageTimestamp) {
      if (message.timestamp < 0) continue;
      text = duckdb::Timestamp::ToString(duckdb::Timestamp::FromEpochMs(message.timestamp));
    } else {
      text = std::to_string(column == kMessagePartition ? block.partition : block.records[record].place);
    }
    row.field(metadata_columns()[column].name).scalar({Scalar::Kind::kString, text});
  }
}

}  // namespace deltaic::connectors
