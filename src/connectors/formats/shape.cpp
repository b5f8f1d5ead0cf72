#include "connectors/formats/shape.hpp"

#include "connectors/formats/connect_values.hpp"
#include "connectors/formats/encoding.hpp"
#include "connectors/formats/key_names.hpp"
#include "connectors/formats/missing_values.hpp"
#include "connectors/formats/written_number.hpp"
#include "store/rows/event_time.hpp"

namespace deltaic::connectors {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;

constexpr std::size_t kMostStructFields = 200;

}  // namespace

Shape::Shape(Context& context, std::string name, std::size_t most_fields)
    : context_(context), settings_(context.settings), name_(std::move(name)), most_fields_(most_fields) {}

void Shape::scalar(const Scalar& value) {
  const std::string_view text = value.kind == Scalar::Kind::kCell ? trimmed(value.text) : value.text;
  if (stands_for_null(value)) {
    if (!may_be_text(value, settings_)) return;
    if (seen_ == 0) first_text_ = text;
    seen_ |= kMarker;
    return;
  }
  const Sort sort = classify(text, value);
  if (sort == kText) note_text(text, value);
  seen_ |= sort;
}

void Shape::note_text(std::string_view text, const Scalar& value) {
  if ((seen_ & kText) == 0) first_text_ = text.substr(0, 60);
  if (texts_are_amounts_) {
    // A plain number that is text all the same is a code, or was quoted on purpose.
    const auto number = parse_number(text);
    texts_are_amounts_ =
        number ? !number->is_like_a_code && value.kind == Scalar::Kind::kCell
               : value.kind != Scalar::Kind::kText &&
                     plain_amount(text.ends_with('%') ? trimmed(text.substr(0, text.size() - 1)) : text);
  }
  texts_are_base64_ = texts_are_base64_ && settings_.format == InputFormat::kDebezium &&
                      value.kind == Scalar::Kind::kString && is_base64(text);
  has_base64_padding_ |= text.ends_with('=');
}

void Shape::begin_object() {
  seen_ |= kObject;
  ++objects_;
}

ValueTarget& Shape::field(std::string_view key) {
  if (expected_ >= fields_.size() || fields_[expected_].name_ != key) {
    const std::string index = context_.known.twin_keys.contains(key)
                                  ? '\0' + std::string(key)
                                  : duckdb::StringUtil::Lower(std::string(key));
    has_too_many_fields_ |= key.empty() || (fields_.size() == most_fields_ && !by_key_.contains(index));
    if (has_too_many_fields_) return discard_;
    expected_ = by_key_.emplace(index, fields_.size()).first->second;
    if (expected_ == fields_.size()) fields_.emplace_back(context_, std::string(key), kMostStructFields);
  }
  Shape& found = fields_[expected_];
  expected_ = (expected_ + 1) % fields_.size();
  if (found.last_key_ != key) {
    if (found.last_object_ == objects_) context_.new_twins.insert({found.last_key_, std::string(key)});
    found.last_key_ = key;
  }
  found.last_object_ = objects_;
  return found;
}

ValueTarget& Shape::element() {
  if (!elements_) elements_ = std::make_unique<Shape>(context_, name_, kMostStructFields);
  return *elements_;
}

Shape::Sort Shape::classify(std::string_view text, const Scalar& value) {
  if (value.kind == Scalar::Kind::kString || value.kind == Scalar::Kind::kText)
    return classify_quoted(text, value);
  const auto number = parse_number(text);
  if (value.kind == Scalar::Kind::kFolder) {
    if (number)
      return number->is_integer() && number->group_mark() == 0 ? classify_number(*number, value) : kText;
    return text.find('-') == 4 ? classify_time(text) : kText;
  }
  if (number) return classify_number(*number, value);
  if (const auto plain = plain_number(text)) return classify_number(*parse_number(*plain), value);
  if (parse_boolean(text)) return kBoolean;
  return parse_not_finite(text) ? kNotFinite : classify_time(text);
}

/// With `decimal.handling.mode=string`, not even its schema tells a decimal from text.
Shape::Sort Shape::classify_quoted(std::string_view text, const Scalar& value) {
  const auto number = settings_.format == InputFormat::kDebezium ? parse_number(text) : std::nullopt;
  if (!number || number->is_like_a_code || number->separator == ',' || number->group_mark() != 0 ||
      number->whole.empty() || !number->exponent.empty())
    return value.kind == Scalar::Kind::kText ? kText : classify_time(text);
  if (value.kind == Scalar::Kind::kText) {
    const auto scale = scale_of_plain_decimal(text);
    if (!scale || string_scale_.value_or(*scale) != *scale) return kText;
    string_scale_ = scale;
  }
  has_digits_as_text_ |= !is_base64(text);
  whole_digits_ = std::max(whole_digits_, number->whole.size());
  fraction_digits_ = std::max(fraction_digits_, number->fraction.size());
  least_fraction_digits_ = std::min(least_fraction_digits_, number->fraction.size());
  has_trailing_zero_ |= number->fraction.ends_with('0');
  return kQuotedNumber;
}

Shape::Sort Shape::classify_number(const Number& parsed, const Scalar& value) {
  if (value.kind != Scalar::Kind::kNumber && parsed.is_like_a_code) return kText;
  const WrittenNumber written = read_marks(parsed, value, settings_.decimal_separator, context_.known);
  if (!written.number) return kText;
  const Number& number = *written.number;
  if (written.proves != 0) (written.proves == ',' ? evidence_.comma : evidence_.point) = true;
  if (written.needs_separator)
    (value.may_group_with(parsed.separator) ? evidence_.needs_separator : evidence_.suggests_point) = true;
  if (written.is_ambiguous && !value.may_have_decimal_comma() && first_doubtful_.empty())
    first_doubtful_ = number.whole;
  whole_digits_ = std::max(whole_digits_, number.whole.size());
  fraction_digits_ = std::max(fraction_digits_, number.fraction.size());
  has_exponent_ |= !number.exponent.empty();
  double_rounds_ = double_rounds_ || !number.fits_a_double();
  if (settings_.epoch_scale || number.whole.size() + number.fraction.size() > 16) {
    const auto moment = from_epoch(number, settings_.epoch_scale);
    epoch_has_nanoseconds_ |= moment && moment->nanoseconds != 0;
  }
  if (!number.is_integer()) return kReal;
  if (number.whole.size() < std::numeric_limits<std::int64_t>::digits10) return kInteger;
  const auto whole = number.scaled(0);
  return whole && *whole >= INT64_MIN && *whole <= INT64_MAX ? kInteger : kWideInteger;
}

Shape::Sort Shape::classify_time(std::string_view text) {
  std::optional<Moment> moment = parse_moment(text, settings_.date_order);
  if (!settings_.date_order && (!moment || moment->depends_on_order)) {
    const auto other = parse_moment(text, DateOrder::kMonthFirst);
    if (moment || (other && other->depends_on_order)) {
      const bool is_open = moment && (other || moment->may_have_year_first);
      (is_open ? evidence_.needs_order : moment ? evidence_.day_first : evidence_.month_first) = true;
      if (!moment) moment = other;
    }
  }
  const bool has_date = moment.has_value();
  if (!has_date) moment = parse_time_of_day(text);
  if (!moment) return kText;
  has_nanoseconds_ |= moment->nanoseconds != 0;
  if (!has_date) return kTimeOfDay;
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
  if (seen_ == 0) return LogicalType::SQLNULL;
  if (saw_only(kObject) && !fields_.empty() && !has_too_many_fields_) {
    duckdb::child_list_t<LogicalType> children;
    std::vector<std::string> names;
    for (const Shape& field : fields_)
      children.emplace_back(names.emplace_back(unused_name(names, field.name_)), field.type(warn));
    return LogicalType::STRUCT(std::move(children));
  }
  if (saw_only(kList)) return LogicalType::LIST(elements_ ? elements_->type(warn) : LogicalType::SQLNULL);
  if ((seen_ & (kObject | kList)) != 0) return LogicalType::JSON();
  if (saw_only(kBoolean)) return LogicalType::BOOLEAN;
  if (saw_only(kTimeOfDay)) return has_nanoseconds_ ? LogicalType::TIME_NS : LogicalType::TIME;
  std::optional<LogicalType> exact;
  if (saw_only(kNumbers) && first_doubtful_.empty()) exact = type_of_numbers();
  if (saw_only(kTimes)) exact = type_of_times();
  // Versions such as 1.1 and 1.10 must stay apart.
  if (saw_only(kQuotedNumber) && fraction_digits_ > 0 && whole_digits_ + fraction_digits_ <= kDecimalDigits &&
      (least_fraction_digits_ == fraction_digits_ || !has_trailing_zero_))
    exact = LogicalType::DECIMAL(kDecimalDigits, static_cast<std::uint8_t>(fraction_digits_));
  if (!exact) warn_of_text(warn);
  return exact.value_or(LogicalType::VARCHAR);
}

void Shape::warn_of_text(const Warn& warn) const {
  const std::string start = "column " + name_ + " is read as text, because ";
  const std::string example = "it holds '" + as_utf8(first_text_) + "'";
  const bool has_text = (seen_ & kText) != 0;
  if (!has_sure_values()) {
    if (!first_text_.empty())
      warn(start + "it holds only '" + first_text_ + "'; if that stands for NULL, set nullstr");
  } else if (saw_only(kNumbers) && !first_doubtful_.empty()) {
    warn(start + first_doubtful_ +
         " may be a fraction or have a thousands separator; set decimal_separator to '.' or ','");
  } else if (has_text && texts_are_amounts_) {
    const auto number = parse_number(first_text_);
    const bool has_comma = number && (number->separator == ',' || number->group_mark() == '.');
    warn(start + example + "; to read numbers, " +
         (number                       ? std::string("set decimal_separator = '") + (has_comma ? ",'" : ".'")
          : first_text_.ends_with('%') ? "take the % off in the query"
                                       : "give it a type such as DECIMAL(18, 2)"));
  } else if (has_text && texts_are_base64_ && has_base64_padding_) {
    warn(start + example +
         "; if that is the base64 of a decimal or of bytes, send the events with their schema");
  } else if ((seen_ & ~(kText | kMarker | kQuotedNumber)) != 0 || (!has_text && fraction_digits_ > 0)) {
    warn(start + (has_text ? example : "no other type holds all its values exactly"));
  }
}

LogicalType Shape::time_type() const {
  if (epoch_has_nanoseconds_ || has_nanoseconds_) return LogicalType::TIMESTAMP_NS;
  return (seen_ & kTimes) != 0 && (seen_ & kNumbers) == 0 ? type_of_times().value_or(LogicalType::TIMESTAMP)
                                                          : LogicalType::TIMESTAMP;
}

LogicalType Shape::widen(const LogicalType& current, bool adds_fields, const Warn& warn) const {
  if (current.id() == LogicalTypeId::SQLNULL) return type(warn);
  if (current.id() == LogicalTypeId::LIST && elements_)
    return LogicalType::LIST(elements_->widen(duckdb::ListType::GetChildType(current), adds_fields, warn));
  if (current.id() == LogicalTypeId::STRUCT) {
    auto children = duckdb::StructType::GetChildTypes(current);
    std::vector<std::string> names;
    for (const auto& child : children) names.push_back(child.first.GetIdentifierName());
    for (const Shape& field : fields_) {
      if (const auto known = find_key(names, field.name_, context_.known)) {
        children[*known].second = field.widen(children[*known].second, adds_fields, warn);
      } else if (adds_fields && field.has_values() && children.size() < kMostStructFields) {
        children.emplace_back(names.emplace_back(unused_name(names, field.name_)), field.type(warn));
      }
    }
    return LogicalType::STRUCT(std::move(children));
  }
  if (current.id() == LogicalTypeId::TIME && has_nanoseconds_) return LogicalType::TIME_NS;
  // Strings that were taken for decimals were text after all.
  if (current.id() == LogicalTypeId::DECIMAL && settings_.format == InputFormat::kDebezium &&
      (((seen_ & kText) != 0 && !duckdb::StringUtil::CIEquals(first_text_, "NaN")) ||
       (string_scale_ && *string_scale_ != duckdb::DecimalType::GetScale(current))))
    return LogicalType::VARCHAR;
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
                            &Evidence::needs_separator, &Evidence::needs_order, &Evidence::suggests_point}) {
      evidence.*flag |= evidence_.*flag;
    }
  }
  for (const Shape& field : fields_) field.add_evidence(evidence);
  if (elements_) elements_->add_evidence(evidence);
}

}  // namespace deltaic::connectors
