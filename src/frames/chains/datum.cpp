#include "frames/chains/datum.hpp"

#include <duckdb/common/types/date.hpp>
#include <duckdb/common/types/decimal.hpp>
#include <duckdb/common/types/time.hpp>
#include <duckdb/common/types/timestamp.hpp>

#include "database/column_match.hpp"

namespace deltaic::frames::chains {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;
using Cell = duckdb::Value;
using Shape = Datum::Shape;

/// Keys that come from the data, such as words, would otherwise add fields without end.
constexpr std::size_t kMostFields = 1000;

class DatumBuilder final : public ResultVisitor {
 public:
  Datum finish() {
    if (stack_.size() != 1) throw Misfit("it is not one value");
    return std::move(stack_[0]);
  }

  void null() override { push(Cell()); }
  void boolean(bool value) override { push(Cell::BOOLEAN(value)); }
  void integer(std::int64_t value) override { push(Cell::BIGINT(value)); }
  void large_integer(std::string_view digits) override { parse(digits, LogicalType::HUGEINT); }
  void real(double value) override { push(Cell::DOUBLE(value)); }
  void single(float value) override { push(Cell::FLOAT(value)); }
  void blob(std::string_view bytes) override { push(Cell::BLOB_RAW(std::string(bytes))); }
  void uuid(std::string_view value) override { parse(value, LogicalType::UUID); }
  void date(Date date) override { push(Cell::DATE(days(date))); }
  void interval(int months, int days, std::int64_t micros) override {
    push(Cell::INTERVAL(months, days, micros));
  }

  void decimal(std::string_view digits) override {
    constexpr std::size_t kWidth = duckdb::Decimal::MAX_WIDTH_DECIMAL;
    const std::size_t scale = digits.size() - std::min(digits.size(), digits.find('.')) -
                              (digits.find('.') < digits.size() ? 1 : 0);
    if (scale > kWidth) throw Misfit(std::string(digits) + " has more digits than a DECIMAL");
    parse(digits, LogicalType::DECIMAL(kWidth, scale));
  }

  void text(std::string_view value) override {
    if (!Cell::StringIsValid(value.data(), value.size())) throw Misfit("it has text that is not UTF-8");
    push(Cell(std::string(value)));
  }

  void time(deltaic::Time time) override {
    push(time.offset ? Cell::TIMETZ({micros(time), *time.offset}) : Cell::TIME(micros(time)));
  }

  void timestamp(Date date, deltaic::Time time) override {
    const duckdb::timestamp_t local = duckdb::Timestamp::FromDatetime(days(date), micros(time));
    const std::int64_t offset = time.offset.value_or(0) * duckdb::Interval::MICROS_PER_SEC;
    push(time.offset ? Cell::TIMESTAMPTZ(duckdb::timestamp_tz_t(local.value - offset))
                     : Cell::TIMESTAMP(local));
  }

  void group(Group kind, std::size_t size) override {
    if (size > stack_.size()) throw Misfit("it is not one value");
    Datum whole{.shape = kind == Group::kFields ? Shape::kFields : Shape::kList};
    duckdb::case_insensitive_set_t names;
    for (std::size_t i = stack_.size() - size; i < stack_.size(); ++i) {
      if (kind == Group::kFields && whole.names.size() == whole.members.size()) {
        const Cell& name = stack_[i].plain;
        if (name.type() != LogicalType::VARCHAR || name.ToString().empty() ||
            !names.insert(name.ToString()).second)
          throw Misfit("the key '" + name.ToString() +
                       "' cannot name a field; keys are text, and differ in more than case");
        whole.names.push_back(name.ToString());
      } else {
        whole.members.push_back(std::move(stack_[i]));
      }
    }
    if (whole.names.size() > whole.members.size()) throw Misfit("it is not one value");
    stack_.resize(stack_.size() - size);
    stack_.push_back(std::move(whole));
  }

 private:
  static duckdb::date_t days(Date date) { return duckdb::Date::FromDate(date.year, date.month, date.day); }
  static duckdb::dtime_t micros(deltaic::Time time) {
    return duckdb::Time::FromTime(time.hour, time.minute, time.second, time.microsecond);
  }

  void push(Cell value) { stack_.push_back({.plain = std::move(value)}); }

  void parse(std::string_view text, const LogicalType& type) {
    auto value = Cell(std::string(text)).DefaultTryCastAs(type);
    if (!value) throw Misfit(std::string(text) + " does not fit " + type.ToString());
    push(std::move(*value));
  }

  std::vector<Datum> stack_;
};

[[noreturn]] void refuse(const Datum& datum, const LogicalType& type) {
  constexpr std::size_t kLongestShown = 60;
  std::string what = datum.shape == Shape::kList ? "a list" : "a struct";
  if (datum.shape == Shape::kPlain) {
    const std::string text = datum.plain.ToString();
    what = "the " + datum.plain.type().ToString() + (text.size() > kLongestShown ? "" : ' ' + text);
  }
  throw Misfit(what + " does not fit " + type.ToString());
}

bool is_unknown(const LogicalType& type) { return type.id() == LogicalTypeId::SQLNULL; }

LogicalType widen_plain(const Datum& datum, const LogicalType& type) {
  const LogicalType& own = datum.plain.type();
  if (is_unknown(type) || own == type) return own;
  if (!own.IsNumeric() || !type.IsNumeric()) refuse(datum, type);
  // A FLOAT holds few of the other numbers exactly.
  if (own.IsFloating() || type.IsFloating()) return LogicalType::DOUBLE;
  const auto rank = [](const LogicalType& number) {
    if (number.id() == LogicalTypeId::DECIMAL) return 2 + duckdb::DecimalType::GetScale(number);
    return number.id() == LogicalTypeId::HUGEINT ? 1 : 0;
  };
  return rank(own) > rank(type) ? own : type;
}

LogicalType widen_fields(const Datum& datum, const LogicalType& type) {
  duckdb::child_list_t<LogicalType> fields;
  if (!is_unknown(type)) fields = duckdb::StructType::GetChildTypes(type);
  for (std::size_t i = 0; i < datum.members.size(); ++i) {
    const auto found =
        std::ranges::find_if(fields, [&](const auto& field) { return field.first == datum.names[i]; });
    LogicalType& field = found != fields.end()
                             ? found->second
                             : fields.emplace_back(datum.names[i], LogicalType::SQLNULL).second;
    field = datum.members[i].widen(field);
    if (fields.size() > kMostFields)
      throw Misfit("a struct has at most " + std::to_string(kMostFields) +
                   " fields; give a list of them instead");
  }
  return fields.empty() ? type : LogicalType::STRUCT(std::move(fields));
}

Cell plain_as(const Datum& datum, const LogicalType& type) {
  const LogicalType& own = datum.plain.type();
  if (own == type) return datum.plain;
  const bool is_text_for_it =
      own == LogicalType::VARCHAR && (type.IsJSONType() || type.id() == LogicalTypeId::ENUM);
  if (!is_text_for_it && (!own.IsNumeric() || !type.IsNumeric())) refuse(datum, type);
  auto cast = datum.plain.DefaultTryCastAs(type);
  if (!cast) refuse(datum, type);
  // Whoever declares a FLOAT for a double means it to be rounded.
  if (is_text_for_it || (own.IsFloating() && type.IsFloating())) return *cast;
  const auto back = cast->DefaultTryCastAs(own);
  if (!back || *back != datum.plain) refuse(datum, type);
  return *cast;
}

Cell fields_as(const Datum& datum, const LogicalType& type) {
  const auto& fields = duckdb::StructType::GetChildTypes(type);
  duckdb::vector<Cell> values;
  for (const auto& field : fields) values.emplace_back(field.second);
  for (std::size_t i = 0; i < datum.members.size(); ++i) {
    const auto found =
        std::ranges::find_if(fields, [&](const auto& field) { return field.first == datum.names[i]; });
    if (found == fields.end()) throw Misfit(type.ToString() + " has no field " + datum.names[i]);
    values[found - fields.begin()] = datum.members[i].as(found->second);
  }
  return Cell::STRUCT(type, std::move(values));
}

Cell entries_as(const Datum& datum, const LogicalType& type) {
  const LogicalType& key = duckdb::MapType::KeyType(type);
  const LogicalType& value = duckdb::MapType::ValueType(type);
  duckdb::vector<Cell> keys;
  duckdb::vector<Cell> values;
  for (std::size_t i = 0; i < datum.members.size(); ++i) {
    keys.push_back(Datum{.plain = Cell(datum.names[i])}.as(key));
    values.push_back(datum.members[i].as(value));
  }
  return Cell::MAP(key, value, std::move(keys), std::move(values));
}

Cell items_as(const Datum& datum, const LogicalType& type) {
  const bool is_array = type.id() == LogicalTypeId::ARRAY;
  if (!is_array && type.id() != LogicalTypeId::LIST) refuse(datum, type);
  if (is_array && datum.members.size() != duckdb::ArrayType::GetSize(type))
    throw Misfit("a list of " + std::to_string(datum.members.size()) + " does not fit " + type.ToString());
  const LogicalType& item =
      is_array ? duckdb::ArrayType::GetChildType(type) : duckdb::ListType::GetChildType(type);
  duckdb::vector<Cell> items;
  items.reserve(datum.members.size());
  for (const Datum& member : datum.members) items.push_back(member.as(item));
  return is_array ? Cell::ARRAY(item, std::move(items)) : Cell::LIST(item, std::move(items));
}

}  // namespace

Datum Datum::of(const std::function<void(ResultVisitor&)>& show) {
  DatumBuilder builder;
  show(builder);
  return builder.finish();
}

LogicalType Datum::widen(const LogicalType& type) const {
  if (shape == Shape::kPlain) return plain.IsNull() ? type : widen_plain(*this, type);
  if (!is_unknown(type) && type.id() != (shape == Shape::kList ? LogicalTypeId::LIST : LogicalTypeId::STRUCT))
    refuse(*this, type);
  if (shape == Shape::kFields) return widen_fields(*this, type);
  LogicalType item = is_unknown(type) ? type : duckdb::ListType::GetChildType(type);
  for (const Datum& member : members) item = member.widen(item);
  return LogicalType::LIST(item);
}

Cell Datum::as(const LogicalType& type) const {
  if (shape == Shape::kPlain) return plain.IsNull() ? Cell(type) : plain_as(*this, type);
  if (shape == Shape::kList) return items_as(*this, type);
  if (type.id() == LogicalTypeId::STRUCT) return fields_as(*this, type);
  if (type.id() == LogicalTypeId::MAP) return entries_as(*this, type);
  // No struct is without fields.
  if (!members.empty()) refuse(*this, type);
  return Cell(type);
}

LogicalType storable(const LogicalType& type) { return database::new_column({.type = type}).type; }

}  // namespace deltaic::frames::chains
