#include "connectors/formats/shape.hpp"

#include <charconv>

#include "connectors/formats/encoding.hpp"
#include "store/event_time.hpp"

namespace deltaic::connectors {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;

constexpr std::size_t kMostStructFields = 200;

void ignore_warning(const std::string& /*message*/) {}

}  // namespace

Shape::Shape(const SourceSettings& settings, std::string name, std::size_t most_fields)
    : settings_(settings), name_(std::move(name)), most_fields_(most_fields) {}

void Shape::scalar(const Scalar& value) {
  const std::string_view text = value.kind == Scalar::Kind::kCell ? trimmed(value.text) : value.text;
  if (text.empty() && value.kind == Scalar::Kind::kCell) return;
  const Sort sort = classify(text, value);
  if (sort == kText && (seen_ & kText) == 0) first_text_ = text.substr(0, 60);
  seen_ |= sort;
}

ValueTarget& Shape::field(std::string_view key) {
  if (expected_ >= fields_.size() || fields_[expected_].name_ != key) {
    const std::string lower = duckdb::StringUtil::Lower(std::string(key));
    has_too_many_fields_ |=
        key.empty() || (fields_.size() == most_fields_ && !by_lower_name_.contains(lower));
    if (has_too_many_fields_) return discard_;
    expected_ = by_lower_name_.emplace(lower, fields_.size()).first->second;
    if (expected_ == fields_.size()) fields_.emplace_back(settings_, std::string(key), kMostStructFields);
  }
  Shape& found = fields_[expected_];
  expected_ = (expected_ + 1) % fields_.size();
  return found;
}

ValueTarget& Shape::element() {
  if (!elements_) elements_ = std::make_unique<Shape>(settings_, name_, kMostStructFields);
  return *elements_;
}

Shape::Sort Shape::classify(std::string_view text, const Scalar& value) {
  if (value.kind == Scalar::Kind::kString) return classify_time(text);
  if (const auto number = parse_number(text)) return classify_number(*number, value);
  if (parse_boolean(text)) return kBoolean;
  return parse_not_finite(text) ? kNotFinite : classify_time(text);
}

Shape::Sort Shape::classify_number(const Number& number, const Scalar& value) {
  if (value.kind == Scalar::Kind::kCell && number.is_like_a_code) return kText;
  if (value.kind == Scalar::Kind::kCell && number.separator != 0) {
    if (settings_.decimal_separator) {
      if (number.separator != settings_.decimal_separator) return kText;
    } else if (!value.may_have_decimal_comma()) {
      if (number.separator == ',') return kText;
    } else if (number.may_be_grouped() && value.may_group_with(number.separator)) {
      evidence_.needs_separator = true;
    } else {
      (number.separator == ',' ? evidence_.comma : evidence_.point) = true;
    }
  }
  whole_digits_ = std::max(whole_digits_, number.whole.size());
  fraction_digits_ = std::max(fraction_digits_, number.fraction.size());
  has_exponent_ |= !number.exponent.empty();
  double_rounds_ = double_rounds_ || !number.fits_a_double();
  if (settings_.epoch_scale || number.whole.size() + number.fraction.size() > 16) {
    const auto moment = from_epoch(number, settings_.epoch_scale);
    epoch_has_nanoseconds_ |= moment && moment->nanoseconds != 0;
  }
  if (!number.is_integer()) return kReal;
  std::int64_t fitted = 0;
  return std::from_chars(number.whole.begin() - (number.is_negative ? 1 : 0), number.whole.end(), fitted)
                     .ec == std::errc{}
             ? kInteger
             : kWideInteger;
}

Shape::Sort Shape::classify_time(std::string_view text) {
  std::optional<Moment> moment = parse_moment(text, settings_.date_order);
  if (!settings_.date_order && (!moment || moment->depends_on_order)) {
    const auto other = parse_moment(text, DateOrder::kMonthFirst);
    if (!moment && !(other && other->depends_on_order)) return kText;
    (moment && other ? evidence_.needs_order : moment ? evidence_.day_first : evidence_.month_first) = true;
    if (!moment) moment = other;
  }
  if (!moment) return kText;
  has_nanoseconds_ |= moment->nanoseconds != 0;
  if (moment->has_zone) return kZoned;
  return moment->has_time ? kTimestamp : kDate;
}

std::optional<LogicalType> Shape::type_of_numbers() const {
  if ((seen_ & (kReal | kNotFinite)) == 0) {
    if ((seen_ & kWideInteger) == 0) return LogicalType::BIGINT;
    return whole_digits_ <= kDecimalDigits ? std::optional(LogicalType::HUGEINT) : std::nullopt;
  }
  if (!double_rounds_) return LogicalType::DOUBLE;
  if (has_exponent_ || (seen_ & kNotFinite) != 0 || whole_digits_ + fraction_digits_ > kDecimalDigits)
    return std::nullopt;
  return LogicalType::DECIMAL(kDecimalDigits, static_cast<std::uint8_t>(fraction_digits_));
}

std::optional<LogicalType> Shape::type_of_times() const {
  const bool is_zoned = (seen_ & kZoned) != 0;
  if (is_zoned && (seen_ & (kDate | kTimestamp)) != 0) return std::nullopt;
  if (has_nanoseconds_) return LogicalType::TIMESTAMP_NS;
  if (is_zoned) return LogicalType::TIMESTAMP_TZ;
  return (seen_ & kTimestamp) != 0 ? LogicalType::TIMESTAMP : LogicalType::DATE;
}

LogicalType Shape::type(const Warn& warn) const {
  if (saw_only(kObject) && !fields_.empty() && !has_too_many_fields_) {
    duckdb::child_list_t<LogicalType> children;
    for (const Shape& field : fields_) children.emplace_back(field.name_, field.type(warn));
    return LogicalType::STRUCT(std::move(children));
  }
  if (saw_only(kList) && elements_) return LogicalType::LIST(elements_->type(warn));
  if ((seen_ & (kObject | kList)) != 0) return LogicalType::JSON();
  if (saw_only(kBoolean)) return LogicalType::BOOLEAN;
  std::optional<LogicalType> exact;
  if (saw_only(kNumbers)) exact = type_of_numbers();
  if (saw_only(kTimes)) exact = type_of_times();
  if (!exact && (seen_ & ~kText) != 0) {
    warn("column " + name_ + " is read as text, because " +
         ((seen_ & kText) != 0 ? "it holds '" + as_utf8(first_text_) + "'"
                               : "no other type holds all its values exactly"));
  }
  return exact.value_or(LogicalType::VARCHAR);
}

LogicalType Shape::time_type() const {
  if (epoch_has_nanoseconds_ || has_nanoseconds_) return LogicalType::TIMESTAMP_NS;
  return (seen_ & kTimes) != 0 && (seen_ & kNumbers) == 0 ? type_of_times().value_or(LogicalType::TIMESTAMP)
                                                          : LogicalType::TIMESTAMP;
}

LogicalType Shape::widen(const LogicalType& current, bool adds_fields) const {
  if (current.id() == LogicalTypeId::LIST && elements_)
    return LogicalType::LIST(elements_->widen(duckdb::ListType::GetChildType(current), adds_fields));
  if (current.id() == LogicalTypeId::STRUCT) {
    auto children = duckdb::StructType::GetChildTypes(current);
    for (const Shape& field : fields_) {
      const auto child =
          std::ranges::find_if(children, [&](const auto& known) { return known.first == field.name_; });
      if (child != children.end()) {
        child->second = field.widen(child->second, adds_fields);
      } else if (adds_fields && field.has_values() && children.size() < kMostStructFields) {
        children.emplace_back(field.name_, field.type(ignore_warning));
      }
    }
    return LogicalType::STRUCT(std::move(children));
  }
  if (current.id() == LogicalTypeId::BIGINT) return type_of_numbers().value_or(current);
  if (current.id() == LogicalTypeId::DECIMAL && fraction_digits_ > duckdb::DecimalType::GetScale(current) &&
      fraction_digits_ < kDecimalDigits)
    return LogicalType::DECIMAL(kDecimalDigits, static_cast<std::uint8_t>(fraction_digits_));
  if (!store::is_time_type(current)) return current;
  if (has_nanoseconds_ || epoch_has_nanoseconds_) return LogicalType::TIMESTAMP_NS;
  return current.id() == LogicalTypeId::DATE && (seen_ & kTimestamp) != 0 ? LogicalType::TIMESTAMP : current;
}

void Shape::add_evidence(Evidence& evidence) const {
  // Among other texts, 1,5 may be a list and 13/01/2026 a code.
  if (saw_only(kNumbers | kTimes)) {
    for (const auto flag : {&Evidence::point, &Evidence::comma, &Evidence::day_first, &Evidence::month_first,
                            &Evidence::needs_separator, &Evidence::needs_order}) {
      evidence.*flag |= evidence_.*flag;
    }
  }
  for (const Shape& field : fields_) field.add_evidence(evidence);
  if (elements_) elements_->add_evidence(evidence);
}

}  // namespace deltaic::connectors
