#include "connectors/formats/decoder.hpp"

#include "connectors/formats/encoding.hpp"
#include "connectors/formats/formatter.hpp"
#include "connectors/formats/record_format.hpp"
#include "deltaic/error.hpp"
#include "store/catalog/column_types.hpp"
#include "store/rows/exact_cast.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::size_t kMostRowsOfARecord = 2;

/// Keeps the values of a record that is not text.
class JsonRow final : public RowTarget {
 public:
  ValueTarget& begin_row(bool /*deletes*/) override {
    row.begin_object();
    return row;
  }
  void end_row() override {}

  JsonValue row;
};

std::optional<std::string> values_as_json(const RecordFormat& format, std::string_view record) try {
  JsonRow values;
  format.walk(record, values);
  std::string json;
  values.row.append_text(json);
  return json;
} catch (const BadRecord&) {
  return std::nullopt;
}

std::string record_as_json(const Block& block, std::string_view text, BadRecord::Cause cause,
                           duckdb::ClientContext& context) {
  const std::string valid =
      as_utf8((block.format && block.format->reads(text) ? values_as_json(*block.format, text) : std::nullopt)
                  .value_or(std::string(text)));
  if (!block.layout && cause != BadRecord::Cause::kMalformed &&
      duckdb::Value(valid).TryCastAs(context, duckdb::LogicalType::JSON()))
    return valid;
  std::string quoted;
  append_json_string(valid, quoted);
  return quoted;
}

void show_value(const duckdb::Value& value, ValueTarget& target) {
  using duckdb::LogicalTypeId;
  const duckdb::LogicalType& type = value.type();
  if (value.IsNull()) return target.null();
  if (type.id() == LogicalTypeId::BLOB) return target.bytes(duckdb::StringValue::Get(value));
  if (type.IsFloating()) return target.real(value.GetValue<double>());
  if (type.id() == LogicalTypeId::LIST) {
    target.begin_list();
    for (const duckdb::Value& element : duckdb::ListValue::GetChildren(value))
      show_value(element, target.element());
    return target.end_list();
  }
  if (type.id() != LogicalTypeId::STRUCT)
    return target.scalar({type.IsNumeric() ? Scalar::Kind::kNumber : Scalar::Kind::kText, value.ToString()});
  target.begin_object();
  auto field = duckdb::StructValue::GetChildren(value).begin();
  for (const auto& named : duckdb::StructType::GetChildTypes(type))
    show_value(*field++, target.field(named.first.GetIdentifierName()));
  target.end_object();
}

/// Spreadsheets write such rows below a table.
bool is_empty_row(const Block& block, std::size_t record) {
  return block.layout && std::ranges::all_of(block.text(block.records[record].text), [&](char c) {
           return c == ' ' || c == '\t' || c == block.layout->delimiter;
         });
}

}  // namespace

Fault fault_of(const Block& block, std::size_t record, const BadRecord& bad, duckdb::ClientContext& context) {
  return {record, bad.cause(), as_utf8(bad.what()), block.position(record),
          record_as_json(block, block.text(block.records[record].text), bad.cause(), context)};
}

Decoder::Decoder(const SourceSettings& settings, const Schema& schema, duckdb::ClientContext& context)
    : settings_(settings),
      schema_(schema),
      context_(context),
      walker_(settings),
      writer_("", settings.new_columns == SourceSettings::NewColumns::kIgnore, schema.spellings) {
  for (const store::Column& column : schema.columns) {
    if (column.not_null) required_.push_back(types_.size());
    if (!column.backfill.empty())
      defaults_.emplace_back(types_.size(), store::decode_value(column.backfill, column.type));
    writer_.add(column.name, schema.known_type(types_.size(), settings),
                {settings, schema.spellings, context, Schema::is_declared(column.name, settings)});
    types_.push_back(column.type);
  }
}

Decoded Decoder::decode(const Block& block) {
  if (block.layout && block.messages.empty()) check_names(block, block.layout->columns);
  const std::size_t most_rows = settings_.format == InputFormat::kDebezium ? kMostRowsOfARecord : 1;
  const std::uint64_t earlier_objects = writer_.objects();
  for (std::size_t i = 0; i < block.records.size(); ++i) {
    if (rows_ + most_rows > capacity_) {
      end_chunk();
      capacity_ = std::min(kBatchRows, most_rows * (block.records.size() - i));
      chunk_ = std::make_unique<duckdb::DataChunk>();
      for (const duckdb::LogicalType& type : types_) chunk_->data.emplace_back(type, capacity_);
      writer_.bind(chunk_->data);
    }
    decode_record(block, i);
  }
  end_chunk();
  std::size_t first = 0;
  for (const auto& rows : block.rows) {
    convert(block, *rows, first);
    first += rows->size();
  }
  if (!block.layout) writer_.add_sightings(decoded_.sightings);
  std::vector<bool> is_given(types_.size());
  const auto note_given = [&](const std::string& name) {
    if (const std::size_t column = writer_.find(name); column < types_.size()) is_given[column] = true;
  };
  for (const store::Column& given : block.columns) note_given(given.name);
  if (block.layout) std::ranges::for_each(block.layout->columns, note_given);
  for (std::size_t column = 0; column < types_.size(); ++column) {
    if (!is_given[column] && !writer_.has_come_since(column, earlier_objects))
      decoded_.absent.push_back(column);
  }
  return std::exchange(decoded_, {});
}

void Decoder::check_names(const Block& block, const std::vector<std::string>& names) const {
  for (const std::string& declared : settings_.declared) {
    const auto is_it = [&](const std::string& name) { return duckdb::StringUtil::CIEquals(name, declared); };
    if (std::ranges::any_of(names, is_it) ||
        std::ranges::any_of(block.folder_values, is_it, &Block::FolderValue::name))
      continue;
    throw InputError(block.place() + " has no column " + declared + "; it has " +
                     duckdb::StringUtil::Join(duckdb::vector<std::string>(names.begin(), names.end()), ", "));
  }
}

void Decoder::decode_record(const Block& block, std::size_t record) {
  const std::size_t rows_before = rows_;
  const std::size_t deletes_before = decoded_.deletes.size();
  partial_.record = record;
  logged_ = {};
  try {
    walker_.walk(block, record, *this);
    if (block.messages.empty()) return;
    const Block::Message& message = block.messages[record];
    decoded_.stamps.resize(decoded_.deletes.size(), {message.partition, message.timestamp, logged_});
  } catch (const BadRecord& bad) {
    rows_ = rows_before;
    decoded_.deletes.resize(deletes_before);
    while (!decoded_.partials.empty() && decoded_.partials.back().record == record)
      decoded_.partials.pop_back();
    // Where some column must have a value, a row without any cannot be meant as one.
    if (!is_empty_row(block, record) || required_.empty())
      decoded_.faults.push_back(fault_of(block, record, bad, context_));
  }
}

ValueTarget& Decoder::begin_row(bool deletes) {
  deletes_ = deletes;
  partial_.kept.clear();
  partial_.change.reset();
  partial_.claimed.clear();
  partial_.expects_row = partial_.ends_snapshot = false;
  writer_.begin(rows_);
  return writer_;
}

/// A NULL needs no column, unless the rows without the field are to have another value.
void Decoder::declare(const std::vector<store::Column>& columns) {
  for (const store::Column& column : columns) {
    if (!column.backfill.empty() && settings_.new_columns != SourceSettings::NewColumns::kIgnore &&
        !has_column(column.name))
      throw BadRecord("there is no column for " + column.name + "; add one, or set new_columns = 'ignore'",
                      BadRecord::Cause::kMisfit);
  }
}

void Decoder::end_row() {
  for (const auto& [column, value] : defaults_) {
    if (!deletes_ && !writer_.has_come_since(column, writer_.objects() - 1))
      show_value(value, writer_.field(schema_.columns[column].name));
  }
  writer_.end();
  if (const auto reason = missing_value(*chunk_, rows_, deletes_)) throw BadRecord(*reason);
  if (!schema_.key.empty() || settings_.reads_database()) {
    partial_.row = decoded_.deletes.size();
    if (partial_.change || !partial_.kept.empty() || !partial_.claimed.empty() || partial_.expects_row ||
        partial_.ends_snapshot)
      decoded_.partials.push_back(partial_);
    decoded_.deletes.push_back(deletes_);
  }
  ++rows_;
}

void Decoder::truncate() {
  writer_.begin(rows_++);
  writer_.end();
  decoded_.truncates.push_back(decoded_.deletes.size());
  decoded_.deletes.push_back(true);
}

void Decoder::keep_value(std::string_view key) {
  const std::size_t column = writer_.find(key);
  if (column >= types_.size() && settings_.new_columns != SourceSettings::NewColumns::kIgnore) {
    throw BadRecord("it leaves out " + std::string(key) +
                    " as unchanged, but no earlier row has that column; have Debezium take a snapshot");
  }
  if (column < types_.size() && std::ranges::count(schema_.key, column) == 0) partial_.kept.push_back(column);
}

void Decoder::claim_value(std::string_view key, bool needs_row) {
  const std::size_t column = writer_.find(key);
  if (column < types_.size()) partial_.claimed.push_back(column);
  partial_.needs_row = needs_row;
}

std::optional<std::string> Decoder::add_folder_values(const Block& block, duckdb::DataChunk& rows,
                                                      std::size_t size) {
  if (block.folder_values.empty()) return std::nullopt;
  duckdb::vector<duckdb::Vector> values;
  for (const duckdb::LogicalType& type : types_) values.emplace_back(type, 1);
  writer_.bind(values);
  writer_.begin(0);
  try {
    show_folder_values(block, writer_);
  } catch (const BadRecord& bad) {
    return bad.what();
  }
  for (const Block::FolderValue& value : block.folder_values) {
    const auto column = schema_.find(value.name);
    if (!column) continue;
    duckdb::FlatVector::SetSize(values[*column], 1);
    rows.data[*column].Reference(values[*column].GetValue(0), duckdb::count_t(size));
  }
  return std::nullopt;
}

std::optional<std::string> Decoder::missing_value(duckdb::DataChunk& rows, std::size_t row,
                                                  bool deletes) const {
  for (const std::size_t column : deletes ? schema_.key : required_) {
    if (duckdb::FlatVector::IsNull(rows.data[column], row) && std::ranges::count(partial_.kept, column) == 0)
      return "it has no value for " + schema_.columns[column].name;
  }
  return std::nullopt;
}

void Decoder::end_chunk() {
  if (rows_ > 0) {
    writer_.seal();
    chunk_->SetChildCardinality(rows_);
    decoded_.rows.push_back(std::move(chunk_));
  }
  rows_ = 0;
  capacity_ = 0;
}

void Decoder::convert(const Block& block, duckdb::DataChunk& given, std::size_t first) {
  std::vector<std::string> names;
  for (const store::Column& column : block.columns) names.push_back(column.name);
  check_names(block, names);
  const std::size_t size = given.size();
  auto rows = std::make_unique<duckdb::DataChunk>();
  for (const duckdb::LogicalType& type : types_)
    rows->data.emplace_back(duckdb::Value(type), duckdb::count_t(size));
  std::map<std::size_t, std::string> reasons;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (const auto column = schema_.find(names[i])) {
      const auto misfit = [&](std::size_t row) {
        reasons.emplace(row, given.GetValue(i, row).ToString() + " does not fit " + names[i] + " (" +
                                 types_[*column].ToString() + "); declare it " +
                                 block.columns[i].type.ToString());
      };
      // Text would take anything, and the column would never get its type.
      const duckdb::LogicalType known = schema_.known_type(*column, settings_);
      const bool brings_type = known != types_[*column] && common_type(known, block.columns[i].type) != known;
      for (std::size_t row = 0; brings_type && row < size; ++row) {
        if (!given.GetValue(i, row).IsNull()) misfit(row);
      }
      rows->data[*column].Reference(store::cast_exactly(given.data[i], types_[*column], misfit));
    } else if (settings_.new_columns != SourceSettings::NewColumns::kIgnore) {
      for (std::size_t row = 0; row < size; ++row)
        reasons.emplace(row,
                        "there is no column for " + names[i] + "; add one, or set new_columns = 'ignore'");
    }
  }
  if (const auto reason = add_folder_values(block, *rows, size)) {
    for (std::size_t row = 0; row < size; ++row) reasons.emplace(row, *reason);
  }
  rows->SetChildCardinality(size);
  rows->Flatten();
  duckdb::SelectionVector good(size);
  std::size_t count = 0;
  for (std::size_t row = 0; row < size; ++row) {
    const auto found = reasons.find(row);
    const auto reason =
        found != reasons.end() ? std::optional(found->second) : missing_value(*rows, row, false);
    if (!reason) {
      good.set_index(count++, row);
      continue;
    }
    duckdb::DataChunk one;
    one.InitializeEmpty(given.GetTypes());
    one.Slice(given, row, row + 1);
    std::string json;
    ndjson_formatter(context_, names)->append(one, json);
    json.pop_back();
    decoded_.faults.push_back({first + row, BadRecord::Cause::kMisfit, *reason,
                               block.origin + " " + std::to_string(block.first_row + first + row + 1),
                               std::move(json)});
  }
  if (count == 0) return;
  if (count < size) {
    rows->Slice(good, count);
    rows->Flatten();
  }
  if (!schema_.key.empty()) decoded_.deletes.resize(decoded_.deletes.size() + count);
  decoded_.rows.push_back(std::move(rows));
}

}  // namespace deltaic::connectors
