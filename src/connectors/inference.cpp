#include "connectors/inference.hpp"

#include "deltaic/error.hpp"
#include "store/exact_cast.hpp"

namespace deltaic::connectors {
namespace {

/// A type for the values of both, if they are of one sort, and else `current`.
duckdb::LogicalType common_type(const duckdb::LogicalType& current, const duckdb::LogicalType& other) {
  return store::are_alike(current, other) ? duckdb::LogicalType::DefaultForceMaxLogicalType(current, other)
                                          : current;
}

}  // namespace

void Inference::observe(const Block& block) {
  for (const store::Column& column : block.columns) {
    const auto known = typed_.find(column.name);
    if (known) typed_.columns[*known].type = common_type(typed_.columns[*known].type, column.type);
    if (!known) typed_.columns.push_back(column);
  }
  for (const auto& rows : block.rows) records_ += rows->size();
  for (std::size_t i = 0; block.layout && i < block.layout->named_width; ++i)
    root_.field(block.layout->columns[i]);
  for (std::size_t i = 0; i < block.records.size(); ++i) observe(block, i);
}

void Inference::observe(const Block& block, std::size_t record) {
  try {
    walker_.walk(block, record, *this);
    ++records_;
  } catch (const BadRecord& fault) {
    if (first_fault_.empty())
      first_fault_ = block.origin + " " + std::to_string(block.records[record].place) + ": " + fault.what();
  }
}

void Inference::learn(Spellings& spellings) const {
  Shape::Evidence evidence;
  root_.add_evidence(evidence);
  if (!spellings.decimal_separator && evidence.point != evidence.comma)
    spellings.decimal_separator = evidence.comma ? ',' : '.';
  if (!spellings.date_order && evidence.day_first != evidence.month_first)
    spellings.date_order = evidence.day_first ? DateOrder::kDayFirst : DateOrder::kMonthFirst;
}

bool Inference::is_ambiguous() const {
  Shape::Evidence evidence;
  root_.add_evidence(evidence);
  return (evidence.needs_separator && !evidence.point && !evidence.comma) ||
         (evidence.needs_order && !evidence.day_first && !evidence.month_first);
}

bool Inference::has_column_without_values() const {
  return !std::ranges::all_of(root_.fields(), &Shape::has_values);
}

Schema Inference::extend(Schema schema, bool widens, const Warn& warn) const {
  learn(schema.spellings);
  const bool adds = !widens || settings_.new_columns == SourceSettings::NewColumns::kAdd;
  const auto may_widen = [&](const store::Column& column) {
    return widens && !Schema::is_declared(column.name, settings_);
  };
  const auto is_event_time = [&](const std::string& name) {
    return duckdb::StringUtil::CIEquals(name, schema.event_time);
  };
  for (const store::Column& column : typed_.columns) {
    const auto known = schema.find(column.name);
    if (known && may_widen(column))
      schema.columns[*known].type = common_type(schema.columns[*known].type, column.type);
    if (!known && adds) schema.columns.push_back(column);
  }
  for (const Shape& field : root_.fields()) {
    if (const auto known = schema.find(field.name())) {
      store::Column& column = schema.columns[*known];
      if (may_widen(column)) column.type = field.widen(column.type, adds);
    } else if (adds && (field.has_values() || !widens)) {
      const bool is_declared = Schema::is_declared(field.name(), settings_);
      schema.columns.push_back({field.name(), is_event_time(field.name())
                                                  ? field.time_type()
                                                  : field.type([&](const std::string& message) {
                                                      if (!is_declared) warn(message);
                                                    })});
    }
  }
  if (adds && (root_.has_too_many_fields() || schema.columns.size() > kMostColumns)) {
    throw InputError("its records have an empty key, or more than " + std::to_string(kMostColumns) +
                     " different ones; list the columns that you need");
  }
  return schema;
}

}  // namespace deltaic::connectors
