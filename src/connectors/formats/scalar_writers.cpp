#include "connectors/formats/scalar_writers.hpp"

#include <charconv>

#include <duckdb/common/types/uuid.hpp>
#include <duckdb/common/vector/string_vector.hpp>

#include "connectors/formats/connect_values.hpp"
#include "connectors/formats/encoding.hpp"
#include "connectors/formats/missing_values.hpp"
#include "connectors/formats/written_number.hpp"
#include "store/rows/event_time.hpp"

namespace deltaic::connectors {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;
using duckdb::PhysicalType;

/// Any value is a misfit, from which inference takes the type.
class UntypedWriter final : public ColumnWriter {
 public:
  UntypedWriter(const std::string& path, const LogicalType& type, const ColumnRules& rules)
      : ColumnWriter(path, type, rules) {}

  void scalar(const Scalar& value) override {
    if (!stands_for_null(value)) refuse(value);
    if (!may_be_text(value, rules_.settings)) return null();
    if (!rules_.spellings.marker_columns.contains(path_)) refuse(value);
    set(duckdb::StringVector::AddStringOrBlob(*vector_, value.text.data(), value.text.size()));
  }
};

class TextWriter final : public ColumnWriter {
 public:
  TextWriter(const std::string& path, const LogicalType& type, const ColumnRules& rules)
      : ColumnWriter(path, type, rules) {}

  void scalar(const Scalar& value) override {
    const duckdb::string_t text(value.text.data(), static_cast<std::uint32_t>(value.text.size()));
    if (takes_json_text() && value.kind != Scalar::Kind::kString &&
        !duckdb::Value(std::string(value.text)).TryCastAs(rules_.context, type_)) {
      return stands_for_null(value) ? null() : refuse(value);
    }
    set(text.IsInlined() ? text : duckdb::StringVector::AddStringOrBlob(*vector_, text));
  }
  void bytes(std::string_view value) override {
    if (!is_utf8(value)) refuse("a string of bytes", "BLOB");
    scalar({Scalar::Kind::kText, value});
  }
  void begin_object() override { refuse("an object", "JSON"); }
  void begin_list() override { refuse("a list", "JSON"); }
  Holds holds() const override {
    return rules_.is_declared || rules_.spellings.is_complete ? Holds::kOther : Holds::kEncodedText;
  }
};

/// For the types to which spaces around a value mean nothing.
class TrimmingWriter : public ColumnWriter {
 public:
  TrimmingWriter(const std::string& path, const LogicalType& type, const ColumnRules& rules)
      : ColumnWriter(path, type, rules) {}

  void scalar(const Scalar& value) final {
    const std::string_view text = trimmed(value.text);
    if (text.empty() || !write(text, value)) stands_for_null(value) ? null() : refuse(value);
  }

 protected:
  virtual bool write(std::string_view text, const Scalar& value) = 0;

  /// The number is valid until the next call.
  std::optional<Number> read_number(std::string_view text, const Scalar& value) {
    auto number = parse_number(text);
    if (value.kind == Scalar::Kind::kNumber) return number;
    // Most cells: what `read_marks` would say, without the call.
    if (number && number->separator == '.' && value.delimiter == ',' && !number->is_like_a_code &&
        !rules_.settings.decimal_separator) [[likely]]
      return number;
    if (may_meet_base64_ && value.kind == Scalar::Kind::kString && is_base64(text))
      return read_base64(text, number);
    if (!number && (rules_.is_declared || value.kind == Scalar::Kind::kCell)) {
      spelled_ = (rules_.is_declared ? plain_amount(text) : plain_number(text)).value_or("");
      number = parse_number(spelled_);
    }
    if (!number || (number->is_like_a_code && !rules_.is_declared && value.kind != Scalar::Kind::kFolder))
      return std::nullopt;
    const WrittenNumber written =
        read_marks(*number, value, rules_.settings.decimal_separator, rules_.spellings);
    const char learned = rules_.spellings.decimal_separator.value_or(0);
    // A separator that was learned must be unlearned as soon as the other shows.
    if (written.is_ambiguous ||
        (written.proves != 0 && written.proves != learned && (learned == '.' || learned == ','))) {
      throw BadRecord(
          std::string(text) + " in " + path_ +
              " may be a fraction or have a thousands separator; set decimal_separator to '.' or ','",
          BadRecord::Cause::kAmbiguous);
    }
    return written.number;
  }

 private:
  std::optional<Number> read_base64(std::string_view text, const std::optional<Number>& as_digits) {
    const std::string where = "'" + std::string(text) + "' in " + path_;
    if (!rules_.settings.has_decimals_as_text && as_digits) {
      throw BadRecord(
          where +
              " may be a decimal's digits or its base64; send the events with their schema, or set "
              "decimal_handling to 'string' or 'precise'",
          BadRecord::Cause::kAmbiguous);
    }
    if (!rules_.settings.has_decimals_as_text || type_.IsFloating()) {
      throw BadRecord(where +
                      " looks like base64, whose scale is unknown; send the events with their schema, or "
                      "list the column as the DECIMAL that it is and set decimal_handling = 'precise'");
    }
    const bool is_decimal = type_.id() == LogicalTypeId::DECIMAL;
    spelled_ = decimal_from_base64(text, is_decimal ? duckdb::DecimalType::GetScale(type_) : 0);
    return parse_number(spelled_);
  }

  std::string spelled_;

 protected:
  /// By default Debezium writes a decimal in base64, which may be all digits.
  const bool may_meet_base64_ =
      rules_.settings.format == InputFormat::kDebezium && rules_.is_declared && type_.IsNumeric() &&
      !rules_.settings.has_decimals_as_text.value_or(rules_.spellings.has_decimals_as_text);
};

class BooleanWriter final : public TrimmingWriter {
  using TrimmingWriter::TrimmingWriter;

  bool write(std::string_view text, const Scalar& /*value*/) override {
    std::optional<bool> truth = parse_boolean(text);
    if (!truth && rules_.is_declared) {
      if (const auto cast = duckdb::Value(std::string(text)).DefaultTryCastAs(type_))
        truth = cast->GetValue<bool>();
    }
    set(truth.value_or(false));
    return truth.has_value();
  }
};

/// Integers and decimals, which are held in a `T`.
template <class T>
class ExactWriter final : public TrimmingWriter {
  using TrimmingWriter::TrimmingWriter;

  Holds holds() const override { return is_decimal_ ? Holds::kOther : Holds::kIntegers; }

  void integer(std::int64_t value, std::string_view text) override {
    if constexpr (std::is_integral_v<T>) {
      if (!is_decimal_ && std::in_range<T>(value)) return set(static_cast<T>(value));
    }
    TrimmingWriter::integer(value, text);
  }

  bool write(std::string_view text, const Scalar& value) override {
    if constexpr (std::is_integral_v<T>) {
      T plain = 0;
      const auto [end, error] = std::from_chars(text.begin(), text.end(), plain);
      if (!is_decimal_ && !may_meet_base64_ && error == std::errc{} && end == text.end() &&
          text[text[0] == '-' ? 1 : 0] != '0') {
        set(plain);
        return true;
      }
    }
    // What a schema calls a string is a number only while that keeps its spelling.
    if (is_decimal_ && value.kind == Scalar::Kind::kText && !rules_.is_declared &&
        scale_of_plain_decimal(value.text) != duckdb::DecimalType::GetScale(type_))
      return false;
    const auto number = read_number(text, value);
    // In a column whose type was inferred, 2.0 asks for a wider one.
    if (!number || !(number->is_integer() || is_decimal_ || rules_.is_declared)) return false;
    const auto scaled = number->scaled(is_decimal_ ? duckdb::DecimalType::GetScale(type_) : 0);
    if (!scaled) return false;
    const duckdb::hugeint_t wide(static_cast<std::int64_t>(*scaled >> 64),
                                 static_cast<std::uint64_t>(*scaled));
    if (is_decimal_ &&
        duckdb::Hugeint::Abs(wide) >= duckdb::Hugeint::POWERS_OF_TEN[duckdb::DecimalType::GetWidth(type_)])
      return false;
    T narrow{};
    if (!duckdb::Hugeint::TryCast(wide, narrow)) return false;
    set(narrow);
    return true;
  }

  bool is_decimal_ = type_.id() == LogicalTypeId::DECIMAL;
};

template <class T>
class RealWriter final : public TrimmingWriter {
  using TrimmingWriter::TrimmingWriter;

  void real(double value) override {
    if (std::isfinite(value) && std::abs(value) > std::numeric_limits<T>::max())
      return TrimmingWriter::real(value);
    if (!rules_.is_declared && !std::isnan(value) && static_cast<T>(value) != value)
      refuse("a double", "DOUBLE");
    set(static_cast<T>(value));
  }

  void integer(std::int64_t value, std::string_view text) override {
    if (std::is_same_v<T, float> && !rules_.is_declared &&
        static_cast<Int128>(static_cast<T>(value)) != value)
      refuse(std::string(text), "DOUBLE");
    TrimmingWriter::integer(value, text);
  }

  bool write(std::string_view text, const Scalar& value) override {
    const auto number = read_number(text, value);
    if (number && !rules_.is_declared && !number->fits_a_double()) refuse(std::string(text), "DECIMAL");
    // By way of a double, some digits would give a neighbouring float, and those of the greatest none.
    if (T direct{}; std::is_same_v<T, float> && number && value.kind == Scalar::Kind::kNumber &&
                    std::from_chars(text.begin(), text.end(), direct).ec == std::errc{}) {
      set(direct);
      return true;
    }
    const std::optional<double> real = number ? number->to_double() : parse_not_finite(text);
    if (!real || (std::isfinite(*real) && std::abs(*real) > std::numeric_limits<T>::max())) return false;
    set(static_cast<T>(*real));
    return true;
  }
};

class TimeWriter final : public TrimmingWriter {
  using TrimmingWriter::TrimmingWriter;

  bool write(std::string_view text, const Scalar& value) override {
    const auto moment = read_moment(text, value);
    if (!moment) return write_far_time(text, value);
    const auto in_units = [&](std::int64_t unit, auto width) {
      set(static_cast<decltype(width)>(moment->microseconds / unit));
      return moment->nanoseconds == 0 && moment->microseconds % unit == 0;
    };
    switch (type_.id()) {
      case LogicalTypeId::DATE:
        return in_units(duckdb::Interval::MICROS_PER_DAY, std::int32_t{}) &&
               (rules_.is_declared || !moment->has_time);
      case LogicalTypeId::TIMESTAMP_SEC:
        return in_units(duckdb::Interval::MICROS_PER_SEC, std::int64_t{});
      case LogicalTypeId::TIMESTAMP_MS:
        return in_units(duckdb::Interval::MICROS_PER_MSEC, std::int64_t{});
      case LogicalTypeId::TIMESTAMP_NS: {
        const Int128 count = Int128{moment->microseconds} * 1000 + moment->nanoseconds;
        set(static_cast<std::int64_t>(count));
        return count > -INT64_MAX && count < INT64_MAX;
      }
      default:
        if (moment->nanoseconds != 0) refuse("'" + std::string(text) + "'", "TIMESTAMP_NS");
        set(moment->microseconds);
        // A time without a zone may be in any, so the two sorts share a column only if the user says so.
        return rules_.is_declared || moment->has_zone == (type_.id() == LogicalTypeId::TIMESTAMP_TZ);
    }
  }

  /// A database also has the infinities, and years that have not four digits.
  bool write_far_time(std::string_view text, const Scalar& value) {
    if (rules_.settings.format != InputFormat::kDebezium && value.kind != Scalar::Kind::kText) return false;
    const auto cast = duckdb::Value(std::string(text)).DefaultTryCastAs(type_, nullptr, true);
    if (cast) vector_->SetValue(row_, *cast);
    return cast.has_value();
  }

  std::optional<Moment> read_moment(std::string_view text, const Scalar& value) {
    const auto order = rules_.settings.date_order ? rules_.settings.date_order : rules_.spellings.date_order;
    const auto moment = parse_moment(text, order);
    if (moment && (order || !moment->depends_on_order)) return moment;
    if (!order && (moment || parse_moment(text, DateOrder::kMonthFirst))) {
      throw BadRecord(
          "'" + std::string(text) + "' in " + path_ +
              " may have its day, month and year in another order; set date_order to 'dmy', 'mdy' or 'ymd'",
          BadRecord::Cause::kAmbiguous);
    }
    const auto number = read_number(text, value);
    if (!number) return std::nullopt;
    if (rules_.settings.format == InputFormat::kDebezium && type_.id() == LogicalTypeId::DATE) {
      const auto days = number->scaled(0);
      if (!days || *days > INT16_MAX * Int128{100} || *days < INT16_MIN * Int128{100}) return std::nullopt;
      return Moment{static_cast<std::int64_t>(*days) * duckdb::Interval::MICROS_PER_DAY};
    }
    if (auto epoch = from_epoch(*number, rules_.settings.epoch_scale)) return epoch;
    throw BadRecord(
        std::string(text) + " in " + path_ +
        " is not a time from 1990 to 2100 in any unit; set epoch_unit to 's', 'ms', 'us' or 'ns'");
  }
};

class TimeOfDayWriter final : public TrimmingWriter {
  using TrimmingWriter::TrimmingWriter;

  bool write(std::string_view text, const Scalar& value) override {
    const bool is_count =
        value.kind == Scalar::Kind::kNumber && rules_.settings.format == InputFormat::kDebezium;
    std::optional<Moment> time = is_count ? read_count(text) : parse_time_of_day(text);
    if (text == "24:00:00") time = Moment{duckdb::Interval::MICROS_PER_DAY};
    if (!time) return false;
    const bool holds_nanoseconds = type_.id() == LogicalTypeId::TIME_NS;
    if (time->nanoseconds != 0 && !holds_nanoseconds) refuse("'" + std::string(text) + "'", "TIME_NS");
    set(holds_nanoseconds ? time->microseconds * 1000 + time->nanoseconds : time->microseconds);
    return true;
  }

  /// Without a schema, the unit is known only where milliseconds would be more than a day.
  std::optional<Moment> read_count(std::string_view text) const {
    const auto number = parse_number(text);
    const auto time = number ? from_epoch(*number, rules_.settings.epoch_scale.value_or(3)) : std::nullopt;
    if (!time || time->microseconds < 0 || time->microseconds > duckdb::Interval::MICROS_PER_DAY)
      return std::nullopt;
    if (rules_.settings.epoch_scale || time->microseconds == 0 ||
        time->microseconds > duckdb::Interval::MICROS_PER_DAY / 1000)
      return time;
    throw BadRecord(
        std::string(text) + " in " + path_ +
            " may count milliseconds or microseconds; send the events with their schema, or set epoch_unit",
        BadRecord::Cause::kAmbiguous);
  }
};

/// Of the form with four dashes. DuckDB's parser branches on each digit, and random ones make that slow.
std::optional<duckdb::hugeint_t> usual_uuid(std::string_view text) {
  static constexpr std::uint8_t kNoDigit = 16;
  static constexpr auto kDigits = [] {
    std::array<std::uint8_t, 256> digits{};
    digits.fill(kNoDigit);
    for (std::uint8_t i = 0; i < kNoDigit; ++i)
      digits["0123456789abcdef"[i]] = digits["0123456789ABCDEF"[i]] = i;
    return digits;
  }();
  constexpr std::array<std::uint8_t, 16> kPlaces{0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34};
  if (text.size() != 36 || text[8] != '-' || text[13] != '-' || text[18] != '-' || text[23] != '-')
    return std::nullopt;
  std::array<std::uint8_t, kPlaces.size()> bytes{};
  unsigned seen = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const unsigned high = kDigits[static_cast<unsigned char>(text[kPlaces[i]])];
    const unsigned low = kDigits[static_cast<unsigned char>(text[kPlaces[i] + 1])];
    seen |= high | low;
    bytes[i] = static_cast<std::uint8_t>(high << 4 | low);
  }
  return seen < kNoDigit ? std::optional(duckdb::UUID::FromBlob(bytes.data())) : std::nullopt;
}

/// For the rarer types, whose text DuckDB reads.
class CastingWriter final : public ColumnWriter {
 public:
  CastingWriter(const std::string& path, const LogicalType& type, const ColumnRules& rules)
      : ColumnWriter(path, type, rules) {}

  void scalar(const Scalar& value) override {
    if (type_.IsNested()) refuse(value);
    if (type_.id() == LogicalTypeId::BLOB && value.kind == Scalar::Kind::kString &&
        rules_.settings.format == InputFormat::kDebezium)
      return bytes(from_base64(value.text));
    if (type_.id() == LogicalTypeId::BLOB && value.kind == Scalar::Kind::kText) return bytes(value.text);
    if (const auto id = type_.id() == LogicalTypeId::UUID ? usual_uuid(value.text) : std::nullopt)
      return set(*id);
    const auto cast = duckdb::Value(std::string(value.text)).DefaultTryCastAs(type_, nullptr, true);
    if (!cast) return stands_for_null(value) ? null() : refuse(value);
    vector_->SetValue(row_, *cast);
  }
  void bytes(std::string_view value) override {
    if (type_.id() != LogicalTypeId::BLOB) refuse("bytes", "BLOB");
    set(duckdb::StringVector::AddStringOrBlob(*vector_, value.data(), value.size()));
  }
  void begin_object() override { refuse("an object", "JSON or a STRUCT"); }
  void begin_list() override { refuse("a list", "JSON or a list"); }
};

}  // namespace

std::unique_ptr<ColumnWriter> make_scalar_writer(const std::string& path, const LogicalType& type,
                                                 const ColumnRules& rules) {
  const auto make = [&]<class Writer>(std::type_identity<Writer>) -> std::unique_ptr<ColumnWriter> {
    return std::make_unique<Writer>(path, type, rules);
  };
  const auto exact = [&]<class T>(T) { return make(std::type_identity<ExactWriter<T>>{}); };
  if (type.id() == LogicalTypeId::SQLNULL) return make(std::type_identity<UntypedWriter>{});
  if (type.id() == LogicalTypeId::TIME || type.id() == LogicalTypeId::TIME_NS)
    return make(std::type_identity<TimeOfDayWriter>{});
  if (type.id() == LogicalTypeId::VARCHAR) return make(std::type_identity<TextWriter>{});
  if (type.id() == LogicalTypeId::BOOLEAN) return make(std::type_identity<BooleanWriter>{});
  if (type.id() == LogicalTypeId::DOUBLE) return make(std::type_identity<RealWriter<double>>{});
  if (type.id() == LogicalTypeId::FLOAT) return make(std::type_identity<RealWriter<float>>{});
  if (store::is_time_type(type)) return make(std::type_identity<TimeWriter>{});
  switch (type.IsIntegral() || type.id() == LogicalTypeId::DECIMAL ? type.InternalType()
                                                                   : PhysicalType::INVALID) {
    case PhysicalType::INT8:
      return exact(std::int8_t{});
    case PhysicalType::INT16:
      return exact(std::int16_t{});
    case PhysicalType::INT32:
      return exact(std::int32_t{});
    case PhysicalType::INT64:
      return exact(std::int64_t{});
    case PhysicalType::INT128:
      return exact(duckdb::hugeint_t{});
    case PhysicalType::UINT8:
      return exact(std::uint8_t{});
    case PhysicalType::UINT16:
      return exact(std::uint16_t{});
    case PhysicalType::UINT32:
      return exact(std::uint32_t{});
    case PhysicalType::UINT64:
      return exact(std::uint64_t{});
    case PhysicalType::UINT128:
      return exact(duckdb::uhugeint_t{});
    default:
      return make(std::type_identity<CastingWriter>{});
  }
}

}  // namespace deltaic::connectors
