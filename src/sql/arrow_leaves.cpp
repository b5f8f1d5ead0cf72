// Arrays without children. DuckDB converts most; those that it would round, misread or refuse are read here.
#include <cmath>

#include <duckdb/common/vector_operations/vector_operations.hpp>
#include <duckdb/function/table/arrow.hpp>

#include "sql/arrow_column.hpp"

namespace deltaic::sql {
namespace {

using duckdb::FlatVector;
using duckdb::LogicalType;

class ConvertedLeaf final : public ArrowColumn {
 public:
  ConvertedLeaf(duckdb::ClientContext& context, ArrowSchema& schema, const std::string& path)
      : ArrowColumn(path),
        context_(context),
        arrow_(duckdb::ArrowType::GetArrowLogicalType(context, schema)) {
    arrow_->ThrowIfInvalid();
    type_ = arrow_->GetDuckType(true);
  }

 private:
  void fill(const ArrowBatch& batch, ArrowArray& array, const ArrowPlaces& rows,
            duckdb::Vector& out) override {
    if (type_.id() == duckdb::LogicalTypeId::SQLNULL || array.length == 0) {
      for (std::size_t i = 0; i < rows.size; ++i) FlatVector::SetNull(out, i, true);
      return;
    }
    if (const auto first = start_of_run(array, rows)) {
      convert(batch, array, *first, rows.size, out);
      out.Flatten();
    } else {
      gather(batch, array, rows, out);
    }
    if (type_.id() == duckdb::LogicalTypeId::VARCHAR) check_texts(out, rows.size);
  }

  /// If the rows that are not NULL lie as they would in one run of the array.
  static std::optional<std::int64_t> start_of_run(const ArrowArray& array, const ArrowPlaces& rows) {
    if (rows.listed.empty()) return rows.first;
    std::optional<std::int64_t> first;
    for (std::int64_t i = 0; i < std::ssize(rows.listed); ++i) {
      if (rows.listed[i] == ArrowPlaces::kNull) continue;
      if (first && *first != rows.listed[i] - i) return std::nullopt;
      first = rows.listed[i] - i;
    }
    const std::int64_t start = first.value_or(0);
    return start >= 0 && start + std::ssize(rows.listed) <= array.length ? std::optional(start)
                                                                         : std::nullopt;
  }

  void convert(const ArrowBatch& batch, ArrowArray& array, std::int64_t first, std::size_t size,
               duckdb::Vector& out) const {
    duckdb::ArrowArrayScanState state(context_);
    state.owned_data = batch;
    // Told of NULLs, DuckDB would overwrite the validity that the vector has.
    ArrowArray values = array;
    values.null_count = 0;
    duckdb::ArrowToDuckDBConversion::ColumnArrowToDuckDB(out, values, first, state, size, *arrow_);
    FlatVector::SetSize(out, size);
  }

  /// Rows in any order, as a dictionary's are, come from one conversion of the whole array.
  void gather(const ArrowBatch& batch, ArrowArray& array, const ArrowPlaces& rows, duckdb::Vector& out) {
    if (whole_batch_ != batch) {
      whole_batch_.reset();
      whole_.emplace(type_, array.length);
      duckdb::ArrowToDuckDBConversion::SetValidityMask(*whole_, array, 0, array.length, 0, -1);
      convert(batch, array, 0, array.length, *whole_);
      whole_batch_ = batch;
    }
    duckdb::SelectionVector wanted(rows.size);
    for (std::size_t i = 0; i < rows.size; ++i) wanted.set_index(i, std::max<std::int64_t>(rows[i], 0));
    duckdb::VectorOperations::Copy(*whole_, out, wanted, rows.size, 0, 0);
    for (std::size_t i = 0; i < rows.size; ++i) {
      if (rows[i] == ArrowPlaces::kNull) FlatVector::SetNull(out, i, true);
    }
  }

  void check_texts(duckdb::Vector& texts, std::size_t size) const {
    const auto* data = FlatVector::GetData<duckdb::string_t>(texts);
    const duckdb::ValidityMask& validity = FlatVector::Validity(texts);
    for (std::size_t i = 0; i < size; ++i) {
      if (validity.RowIsValid(i) && !duckdb::Value::StringIsValid(data[i].GetData(), data[i].GetSize()))
        refuse("has text that is not UTF-8; decode it, or pass it as binary");
    }
    if (!type_.IsJSONType()) return;
    duckdb::Vector plain(LogicalType::VARCHAR, size);
    plain.Reinterpret(texts);
    duckdb::Vector parsed(type_, size);
    std::string error;
    if (!duckdb::VectorOperations::TryCast(context_, plain, parsed, size, &error))
      refuse("has malformed JSON; mend it, or pass it as text");
  }

  duckdb::ClientContext& context_;
  duckdb::unique_ptr<duckdb::ArrowType> arrow_;
  ArrowBatch whole_batch_;
  std::optional<duckdb::Vector> whole_;
};

/// For arrays of one width, read value by value.
class ExactLeaf : public ArrowColumn {
 protected:
  ExactLeaf(const std::string& path, const LogicalType& type) : ArrowColumn(path) { type_ = type; }

  template <class From, class Convert>
  static void convert_each(const ArrowArray& array, const ArrowPlaces& rows, duckdb::Vector& out,
                           Convert convert) {
    auto* values = FlatVector::GetDataMutable<std::invoke_result_t<Convert, From>>(out);
    for (std::size_t i = 0; i < rows.size; ++i) {
      if (rows[i] != ArrowPlaces::kNull) values[i] = convert(element<From>(array, 1, rows[i]));
    }
  }
};

class IntervalLeaf final : public ExactLeaf {
 public:
  IntervalLeaf(const std::string& path, std::string format)
      : ExactLeaf(path, LogicalType::INTERVAL), format_(std::move(format)) {}

 private:
  void fill(const ArrowBatch& /*batch*/, ArrowArray& array, const ArrowPlaces& rows,
            duckdb::Vector& out) override {
    using duckdb::interval_t;
    if (format_ == "tin") {
      convert_each<duckdb::ArrowInterval>(array, rows, out, [&](duckdb::ArrowInterval value) {
        return interval_t{value.months, value.days, microseconds(value.nanoseconds, 'n')};
      });
    } else if (format_ == "tiD") {
      convert_each<std::array<std::int32_t, 2>>(array, rows, out, [&](std::array<std::int32_t, 2> value) {
        return interval_t{0, value[0], microseconds(value[1], 'm')};
      });
    } else {
      convert_each<std::int64_t>(array, rows, out, [&](std::int64_t value) {
        return interval_t{0, 0, microseconds(value, format_.back())};
      });
    }
  }

  std::int64_t microseconds(std::int64_t count, char unit) const {
    if (unit == 'n' && count % 1000 != 0) {
      refuse("has a span of " + std::to_string(count) +
             " nanoseconds, but an INTERVAL holds whole microseconds; round it, or pass it as an integer");
    }
    if (unit == 'n') return count / 1000;
    if (__builtin_mul_overflow(count, unit == 's' ? 1'000'000 : unit == 'm' ? 1000 : 1, &count))
      refuse("has a span that is too long for an INTERVAL; pass it as an integer");
    return count;
  }

  std::string format_;
};

class Date64Leaf final : public ExactLeaf {
 public:
  explicit Date64Leaf(const std::string& path) : ExactLeaf(path, LogicalType::DATE) {}

 private:
  void fill(const ArrowBatch& /*batch*/, ArrowArray& array, const ArrowPlaces& rows,
            duckdb::Vector& out) override {
    constexpr std::int64_t kDay = 86'400'000;
    convert_each<std::int64_t>(array, rows, out, [&](std::int64_t milliseconds) {
      if (milliseconds % kDay != 0 || !std::in_range<std::int32_t>(milliseconds / kDay))
        refuse("has a date64 that is no whole day of the calendar; cast it to a timestamp");
      return duckdb::date_t(static_cast<std::int32_t>(milliseconds / kDay));
    });
  }
};

class Float16Leaf final : public ExactLeaf {
 public:
  explicit Float16Leaf(const std::string& path) : ExactLeaf(path, LogicalType::FLOAT) {}

 private:
  void fill(const ArrowBatch& /*batch*/, ArrowArray& array, const ArrowPlaces& rows,
            duckdb::Vector& out) override {
    convert_each<std::uint16_t>(array, rows, out, [](std::uint16_t bits) {
      const int exponent = bits >> 10 & 31;
      const int fraction = bits & 1023;
      float value =
          std::ldexp(static_cast<float>(exponent == 0 ? 2 * fraction : 1024 + fraction), exponent - 25);
      if (exponent == 31) value = fraction == 0 ? INFINITY : NAN;
      return bits >> 15 != 0 ? -value : value;
    });
  }
};

/// The integers of 128 bits that polars has.
template <class T>
class WideIntegerLeaf final : public ExactLeaf {
 public:
  WideIntegerLeaf(const std::string& path, const LogicalType& type) : ExactLeaf(path, type) {}

 private:
  void fill(const ArrowBatch& /*batch*/, ArrowArray& array, const ArrowPlaces& rows,
            duckdb::Vector& out) override {
    convert_each<T>(array, rows, out, [](T value) { return value; });
  }
};

/// Decimals of 256 bits, and those whose scale is negative or greater than their precision.
class OddDecimalLeaf final : public ExactLeaf {
 public:
  static constexpr int kMostDigits = 38;

  OddDecimalLeaf(const std::string& path, int precision, int scale, int bits)
      : ExactLeaf(path, LogicalType::DECIMAL(
                            std::clamp(std::max(precision - std::min(scale, 0), scale), 1, kMostDigits),
                            std::clamp(scale, 0, kMostDigits))),
        zeros_(std::max(-scale, 0)),
        bits_(bits) {
    if (std::abs(scale) > kMostDigits)
      refuse("has a scale beyond the 38 digits of a DECIMAL; cast it to text");
  }

 private:
  void fill(const ArrowBatch& /*batch*/, ArrowArray& array, const ArrowPlaces& rows,
            duckdb::Vector& out) override {
    using duckdb::hugeint_t;
    const std::uint8_t width = duckdb::DecimalType::GetWidth(type_);
    const std::uint8_t scale = duckdb::DecimalType::GetScale(type_);
    const hugeint_t limit = duckdb::Hugeint::POWERS_OF_TEN[width - zeros_];
    for (std::size_t i = 0; i < rows.size; ++i) {
      if (rows[i] == ArrowPlaces::kNull) continue;
      const std::optional<hugeint_t> digits = digits_at(array, rows[i]);
      if (!digits || *digits >= limit || *digits <= -limit)
        refuse("has a number that does not fit " + type_.ToString() +
               "; cast it to a smaller scale, or to text");
      const hugeint_t value = *digits * duckdb::Hugeint::POWERS_OF_TEN[zeros_];
      out.SetValue(i, type_.InternalType() == duckdb::PhysicalType::INT128
                          ? duckdb::Value::DECIMAL(value, width, scale)
                          : duckdb::Value::DECIMAL(static_cast<std::int64_t>(value.lower), width, scale));
    }
  }

  std::optional<duckdb::hugeint_t> digits_at(const ArrowArray& array, std::int64_t row) const {
    if (bits_ == 32) return element<std::int32_t>(array, 1, row);
    if (bits_ == 64) return element<std::int64_t>(array, 1, row);
    if (bits_ == 128) return element<duckdb::hugeint_t>(array, 1, row);
    const auto [low, high] = element<std::array<duckdb::hugeint_t, 2>>(array, 1, row);
    return high == duckdb::hugeint_t(low.upper < 0 ? -1 : 0) ? std::optional(low) : std::nullopt;
  }

  int zeros_;
  int bits_;
};

}  // namespace

std::unique_ptr<ArrowColumn> make_arrow_leaf(duckdb::ClientContext& context, ArrowSchema& schema,
                                             const std::string& path) {
  const std::string format = schema.format;
  if (format.starts_with("tD") || format == "tin" || format == "tiD")
    return std::make_unique<IntervalLeaf>(path, format);
  if (format == "tdm") return std::make_unique<Date64Leaf>(path);
  if (format == "e") return std::make_unique<Float16Leaf>(path);
  if (format == "_pli128")
    return std::make_unique<WideIntegerLeaf<duckdb::hugeint_t>>(path, LogicalType::HUGEINT);
  if (format == "_plu128")
    return std::make_unique<WideIntegerLeaf<duckdb::uhugeint_t>>(path, LogicalType::UHUGEINT);
  int precision = 0;
  int scale = 0;
  int bits = 128;
  if (std::sscanf(schema.format, "d:%d,%d,%d", &precision, &scale, &bits) >= 2 &&
      (bits > 128 || scale < 0 || scale > precision))
    return std::make_unique<OddDecimalLeaf>(path, precision, scale, bits);
  return std::make_unique<ConvertedLeaf>(context, schema, path);
}

}  // namespace deltaic::sql
