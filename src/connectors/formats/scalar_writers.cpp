#include "connectors/formats/scalar_writers.hpp"

#include <charconv>

#include <duckdb/common/vector/string_vector.hpp>

#include "store/event_time.hpp"

namespace deltaic::connectors {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;
using duckdb::PhysicalType;

class TextWriter final : public ColumnWriter {
 public:
  TextWriter(const std::string& path, const LogicalType& type, const ColumnRules& rules)
      : ColumnWriter(path, type, rules) {}

  void scalar(const Scalar& value) override {
    const duckdb::string_t text(value.text.data(), static_cast<std::uint32_t>(value.text.size()));
    if (takes_json_text() && value.kind == Scalar::Kind::kCell &&
        !duckdb::Value(std::string(value.text)).TryCastAs(rules_.context, type_)) {
      refuse(value);
    }
    set(text.IsInlined() ? text : duckdb::StringVector::AddStringOrBlob(*vector_, text));
  }
  void begin_object() override { refuse("an object", "JSON"); }
  void begin_list() override { refuse("a list", "JSON"); }
};

/// For the types to which spaces around a value mean nothing.
class TrimmingWriter : public ColumnWriter {
 public:
  TrimmingWriter(const std::string& path, const LogicalType& type, const ColumnRules& rules)
      : ColumnWriter(path, type, rules) {}

  void scalar(const Scalar& value) final {
    const std::string_view text = trimmed(value.text);
    if (text.empty() && value.kind == Scalar::Kind::kCell) return null();
    if (text.empty() || !write(text, value)) refuse(value);
  }

 protected:
  virtual bool write(std::string_view text, const Scalar& value) = 0;

  std::optional<Number> read_number(std::string_view text, const Scalar& value) const {
    const auto number = parse_number(text);
    if (!number || value.kind == Scalar::Kind::kNumber) return number;
    if (number->is_like_a_code && !rules_.is_declared) return std::nullopt;
    if (number->separator == 0) return number;
    if (const auto given = rules_.settings.decimal_separator)
      return number->separator == *given ? number : std::nullopt;
    if (number->separator == ',' && !value.may_have_decimal_comma()) return std::nullopt;
    if (number->may_be_grouped() && value.may_group_with(number->separator) &&
        rules_.spellings.decimal_separator != number->separator) {
      throw BadRecord(std::string(text) + " in " + path_ +
                          " may be a fraction or have a thousands separator; set decimal_separator",
                      BadRecord::Cause::kAmbiguous);
    }
    return number;
  }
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
      if (!is_decimal_ && error == std::errc{} && end == text.end() && text[text[0] == '-' ? 1 : 0] != '0') {
        set(plain);
        return true;
      }
    }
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

  bool write(std::string_view text, const Scalar& value) override {
    const auto number = read_number(text, value);
    if (number && !rules_.is_declared && !number->fits_a_double()) refuse(std::string(text), "DECIMAL");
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
    if (!moment) return false;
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

  std::optional<Moment> read_moment(std::string_view text, const Scalar& value) const {
    const auto order = rules_.settings.date_order ? rules_.settings.date_order : rules_.spellings.date_order;
    const auto moment = parse_moment(text, order);
    if (moment && (order || !moment->depends_on_order)) return moment;
    if (!order && (moment || parse_moment(text, DateOrder::kMonthFirst))) {
      throw BadRecord("'" + std::string(text) + "' in " + path_ +
                          " may have the day or the month first; set date_order to 'dmy' or 'mdy'",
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

/// For the rarer types, whose text DuckDB reads.
class CastingWriter final : public ColumnWriter {
 public:
  CastingWriter(const std::string& path, const LogicalType& type, const ColumnRules& rules)
      : ColumnWriter(path, type, rules) {}

  void scalar(const Scalar& value) override {
    if (type_.IsNested()) refuse(value);
    const auto cast = duckdb::Value(std::string(value.text)).DefaultTryCastAs(type_, nullptr, true);
    if (!cast) refuse(value);
    vector_->SetValue(row_, *cast);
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
