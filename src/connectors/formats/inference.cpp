#include "connectors/formats/inference.hpp"

#include "connectors/formats/key_names.hpp"
#include "deltaic/error.hpp"
#include "store/catalog/column_types.hpp"
#include "store/rows/event_time.hpp"

namespace deltaic::connectors {
namespace {

class DiscardedRows final : public RowTarget {
  ValueTarget& begin_row(bool /*deletes*/) override { return discard_; }
  void end_row() override {}

  Discard discard_;
};

std::string backfill_as(const store::Column& column, const duckdb::LogicalType& type) {
  if (column.backfill.empty() || column.type == type) return column.backfill;
  const auto value = store::decode_value(column.backfill, column.type).DefaultTryCastAs(type);
  return value && !value->IsNull() ? store::encode_value(*value) : "";
}

}  // namespace

void Inference::observe(const Block& block) {
  declare(block.columns);
  for (const auto& rows : block.rows) records_ += rows->size();
  root_.begin_object();
  for (std::size_t i = 0; block.layout && i < block.layout->named_width; ++i)
    root_.field(block.layout->columns[i]);
  root_.begin_object();
  if (block.records.empty()) show_folder_values(block, root_);
  for (std::size_t i = 0; i < block.records.size(); ++i) observe(block, i);
}

ValueTarget& Inference::begin_row(bool deletes) {
  // A tombstone's key may be spelled otherwise than the same value in a record.
  if (deletes && settings_.format != InputFormat::kDebezium) return discard_;
  root_.begin_object();
  return root_;
}

void Inference::declare(const std::vector<store::Column>& columns) {
  if (columns == last_declared_) return;
  last_declared_ = columns;
  for (const store::Column& column : columns) {
    const auto known = std::ranges::find(declared_, column.name, &store::Column::name);
    if (known == declared_.end()) {
      declared_.push_back(column);
    } else {
      const duckdb::LogicalType type = common_type(known->type, column.type);
      known->backfill = backfill_as(column.backfill.empty() ? *known : column, type);
      known->type = type;
    }
  }
}

bool Inference::has_column(std::string_view key) {
  const auto is_it = [&](const store::Column& column) {
    return duckdb::StringUtil::CIEquals(column.name, std::string(key));
  };
  return std::ranges::any_of(columns_, is_it) || std::ranges::any_of(declared_, is_it);
}

duckdb::LogicalType Inference::column_type(std::string_view key) {
  duckdb::LogicalType type = duckdb::LogicalType::SQLNULL;
  for (const auto* columns : {&columns_, &declared_}) {
    for (const store::Column& column : *columns) {
      if (!column.is_untyped && duckdb::StringUtil::CIEquals(column.name, std::string(key)))
        type = common_type(type, column.type);
    }
  }
  return type;
}

void Inference::observe(const Block& block, std::size_t record) {
  try {
    // The fields of a line that will be refused must not decide any type.
    if (DiscardedRows unused; block.layout) walker_.walk(block, record, unused);
    walker_.walk(block, record, *this);
    ++records_;
  } catch (const BadRecord& fault) {
    if (first_fault_.empty()) first_fault_ = block.position(record) + ": " + fault.what();
  }
}

Spellings Inference::spellings(const Schema& schema) const {
  Spellings spellings = context_.known;
  Shape::Evidence evidence;
  root_.add_evidence(evidence);
  std::optional<char>& separator = spellings.decimal_separator;
  const bool has_comma = evidence.comma || (separator && separator != '.');
  const bool has_point =
      evidence.point || (separator && separator != ',') || (evidence.suggests_point && !has_comma);
  if (has_point || has_comma) separator = !has_comma ? '.' : has_point ? Spellings::kBothSeparators : ',';
  if (!spellings.date_order && evidence.day_first != evidence.month_first)
    spellings.date_order = evidence.day_first ? DateOrder::kDayFirst : DateOrder::kMonthFirst;
  spellings.twin_keys.insert(context_.new_twins.begin(), context_.new_twins.end());
  for (const Shape& field : root_.fields()) {
    const auto column = field.has_digits_as_text() ? schema.find(field.name()) : std::nullopt;
    spellings.has_decimals_as_text |= column && schema.columns[*column].type.IsNumeric();
  }
  return spellings;
}

bool Inference::has_misread() const {
  Shape::Evidence evidence;
  root_.add_evidence(evidence);
  const Spellings learned = spellings({});
  return learned.twin_keys != context_.known.twin_keys ||
         ((evidence.needs_separator || (evidence.suggests_point && evidence.comma)) &&
          learned.decimal_separator != context_.known.decimal_separator);
}

bool Inference::is_ambiguous() const {
  Shape::Evidence evidence;
  root_.add_evidence(evidence);
  return (evidence.needs_separator && !evidence.point && !evidence.comma) ||
         (evidence.needs_order && !evidence.day_first && !evidence.month_first);
}

bool Inference::has_column_without_values() const {
  return !std::ranges::all_of(root_.fields(), &Shape::has_sure_values);
}

duckdb::LogicalType Inference::first_type(const Shape& field, const Schema& schema, const Warn& warn) const {
  if (duckdb::StringUtil::CIEquals(field.name(), schema.event_time)) return field.time_type();
  const duckdb::LogicalType type = field.type(warn);
  // Keys such as 1.1 and 1.10 must stay apart.
  const bool stays_text =
      field.has_digits_as_text() && type.IsNumeric() && find_key(settings_.key, field.name(), {});
  return stays_text ? duckdb::LogicalType::VARCHAR : type;
}

Schema Inference::extend(Schema schema, bool widens, const Warn& warn) const {
  using duckdb::LogicalType;
  schema.spellings = spellings(schema);
  const bool adds = !widens || settings_.new_columns == SourceSettings::NewColumns::kAdd;
  const std::size_t old_columns = schema.columns.size();
  std::vector<std::string> names;
  std::vector<LogicalType> types;
  for (std::size_t i = 0; i < old_columns; ++i) {
    names.push_back(schema.columns[i].name);
    types.push_back(schema.known_type(i, settings_));
  }
  // The column of a key, if its type is ours to choose.
  const auto open_column = [&](const std::string& key, bool may_add) -> std::optional<std::size_t> {
    const auto known = find_key(names, key, schema.spellings);
    if (known && *known < old_columns)
      return widens && !Schema::is_declared(names[*known], settings_) ? known : std::nullopt;
    if (known || !may_add) return known;
    names.push_back(unused_name(names, key));
    types.emplace_back(LogicalType::SQLNULL);
    return names.size() - 1;
  };
  for (const store::Column& column : declared_) {
    if (const auto number = open_column(column.name, adds))
      types[*number] = common_type(types[*number], column.type);
  }
  const Warn quiet = [](const std::string&) {};
  for (const Shape& field : root_.fields()) {
    const auto number = open_column(field.name(), adds && (field.has_values() || !widens));
    if (!number) continue;
    LogicalType& type = types[*number];
    const Warn& tell = Schema::is_declared(names[*number], settings_) ? quiet : warn;
    // An event time may be a count since 1970.
    const bool is_first = type.id() == duckdb::LogicalTypeId::SQLNULL ||
                          (*number >= old_columns && field.has_values() && !store::is_time_type(type) &&
                           duckdb::StringUtil::CIEquals(field.name(), schema.event_time));
    type = is_first ? first_type(field, schema, tell) : field.widen(type, adds, tell);
    if (is_first && type == LogicalType::VARCHAR && !field.has_sure_values() &&
        !Schema::is_declared(names[*number], settings_) && !find_key(settings_.key, field.name(), {})) {
      type = LogicalType::SQLNULL;
      schema.spellings.marker_columns.insert(names[*number]);
    }
  }
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (i >= old_columns) schema.columns.push_back({names[i]});
    schema.set_known_type(i, types[i]);
    const auto declared =
        i < old_columns ? declared_.end() : std::ranges::find(declared_, names[i], &store::Column::name);
    if (declared != declared_.end() && !Schema::is_declared(names[i], settings_))
      schema.columns[i].backfill = backfill_as(*declared, schema.columns[i].type);
    schema.columns[i].is_untyped &=
        !Schema::is_declared(names[i], settings_) && !schema.spellings.marker_columns.contains(names[i]);
  }
  if (adds && (root_.has_too_many_fields() || schema.columns.size() > kMostColumns)) {
    throw InputError("its records have an empty key, or more than " + std::to_string(kMostColumns) +
                     " different ones; list the columns that you need");
  }
  return schema;
}

}  // namespace deltaic::connectors
