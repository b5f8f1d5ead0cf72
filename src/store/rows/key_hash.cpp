#include "store/rows/key_hash.hpp"

#include <duckdb/common/vector/flat_vector.hpp>
#include "base/hash.hpp"
#include "zset/encoding.hpp"
#include "zset/scalar_encoding.hpp"

namespace deltaic::store {
namespace {

constexpr std::uint64_t kOdd = 0x9E3779B97F4A7C15;
constexpr std::uint64_t kOfNull = 0x5851F42D4C957F2D;

std::uint64_t with_part(std::uint64_t sum, std::uint64_t value) {
  std::uint64_t bits = (sum ^ value) + kOdd;
  bits = (bits ^ bits >> 32) * 0xD6E8FEB86659FD93;
  bits = (bits ^ bits >> 32) * 0xD6E8FEB86659FD93;
  return bits ^ bits >> 32;
}

/// An integer of 64 bits stands for itself, and a decimal for its digits without the zeros at their end.
template <class Integer>
std::uint64_t of_number(Integer digits, int scale) {
  const auto low = static_cast<std::int64_t>(digits);
  if constexpr (sizeof(Integer) > sizeof low) {
    if (digits == low) return of_number(low, scale);
  }
  if (scale > 0 && digits % 10 == 0) return of_number(digits / 10, scale - 1);
  return low + kOdd * (static_cast<std::uint64_t>((Int128{digits} - low) >> 64) * kOdd + scale);
}

std::uint64_t of_float(double value) {
  if (std::isnan(value)) return kOdd;
  const bool is_integer = std::abs(value) < 0x1p63 && std::trunc(value) == value;
  return is_integer ? static_cast<std::int64_t>(value) : std::bit_cast<std::uint64_t>(value);
}

std::uint64_t of_text(const duckdb::string_t& text) { return hash64({text.GetData(), text.GetSize()}); }

template <class T>
std::uint64_t of_value(const T& value, int scale) {
  if constexpr (std::is_same_v<T, std::uint64_t>) {
    return of_number(Int128{value}, 0);
  } else if constexpr (std::is_integral_v<T>) {
    return scale == 0 ? std::int64_t{value} : of_number(std::int64_t{value}, scale);
  } else if constexpr (std::is_floating_point_v<T>) {
    return of_float(value);
  } else if constexpr (std::is_same_v<T, duckdb::string_t>) {
    return of_text(value);
  } else if constexpr (std::is_same_v<T, duckdb::interval_t>) {
    std::array<char, 4 * kMaxIntegerBytes> bytes{};
    return hash64({bytes.data(), encode_scalar(bytes.data(), value, true)});
  } else {
    return of_number(static_cast<Int128>(static_cast<UInt128>(value.upper) << 64 | value.lower), scale);
  }
}

/// Calls `use` with each row's number and with what stands for its value, or `use_null` with the number.
template <class Use, class UseNull>
void for_each_value(const duckdb::Vector& column, std::size_t count, Use use, UseNull use_null) {
  const duckdb::LogicalType& type = column.GetType();
  duckdb::UnifiedVectorFormat format;
  column.ToUnifiedFormat(format);
  const auto visit = [&](auto value_at) {
    if (!format.sel->IsSet() && !format.validity.CanHaveNull()) {
      for (std::size_t row = 0, rows = count; row < rows; ++row) use(row, value_at(row, row));
      return;
    }
    for (std::size_t row = 0; row < count; ++row) {
      const std::size_t at = format.sel->get_index(row);
      format.validity.RowIsValid(at) ? use(row, value_at(row, at)) : use_null(row);
    }
  };

  using enum duckdb::PhysicalType;
  if (const auto physical = type.InternalType();
      physical == LIST || physical == STRUCT || physical == ARRAY) {
    duckdb::DataChunk values;
    values.data.push_back(duckdb::Vector::Ref(column));
    values.SetCardinalityUnsafe(count);
    RowEncoder encoder({Field::key(0)});
    encoder.encode(values);
    return visit([&](std::size_t row, std::size_t /*at*/) { return hash64(encoder.row(row)); });
  }
  const int scale = type.id() == duckdb::LogicalTypeId::DECIMAL ? duckdb::DecimalType::GetScale(type) : 0;
  with_scalar_type(type.InternalType(), [&]<class T>(T /*value*/) {
    const auto* values = reinterpret_cast<const T*>(format.data);
    if constexpr (std::is_unsigned_v<T>) {
      if (type.id() == duckdb::LogicalTypeId::ENUM)
        return visit([&](std::size_t, std::size_t at) {
          return of_text(duckdb::EnumType::GetString(type, values[at]));
        });
    }
    visit([values, scale](std::size_t /*row*/, std::size_t at) { return of_value(values[at], scale); });
  });
}

std::uint32_t finished(std::uint64_t sum) { return static_cast<std::uint32_t>(sum >> 32); }

}  // namespace

void KeyHashes::compute(const duckdb::DataChunk& keys, std::size_t parts) {
  const std::size_t count = keys.size();
  sums_.assign(count, 0);
  has_null_.clear();
  for (std::size_t part = 0; part < parts; ++part) {
    const auto add = [sums = sums_.data()](std::size_t row, std::uint64_t value) {
      sums[row] = with_part(sums[row], value);
    };
    for_each_value(keys.data[part], count, add, [&](std::size_t row) {
      add(row, kOfNull);
      has_null_.resize(count);
      has_null_[row] = true;
    });
  }
  hashes_.resize(count);
  std::ranges::transform(sums_, hashes_.begin(), finished);
}

std::vector<std::uint32_t> hash_combinations(std::span<const std::vector<duckdb::Value>* const> parts) {
  std::vector<std::uint64_t> sums{0};
  for (const std::vector<duckdb::Value>* values : parts) {
    std::vector<std::uint64_t> longer;
    const auto add = [&](std::size_t /*row*/, std::uint64_t value) {
      for (const std::uint64_t sum : sums) longer.push_back(with_part(sum, value));
    };
    for (const duckdb::Value& value : *values)
      for_each_value(duckdb::Vector(value, duckdb::count_t(1)), 1, add, [](std::size_t /*row*/) {});
    sums = std::move(longer);
  }
  std::vector<std::uint32_t> hashes(sums.size());
  std::ranges::transform(sums, hashes.begin(), finished);
  return hashes;
}

}  // namespace deltaic::store
