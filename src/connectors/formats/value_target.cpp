#include "connectors/formats/value_target.hpp"

#include <charconv>

#include <duckdb/common/types/blob.hpp>

namespace deltaic::connectors {

void ValueTarget::real(double value) {
  if (!std::isfinite(value))
    return scalar({Scalar::Kind::kNumber, std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity"});
  std::array<char, 32> digits{};
  scalar({Scalar::Kind::kNumber, {digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr}});
}

void ValueTarget::bytes(std::string_view value) {
  const std::string text = duckdb::Blob::ToBase64({value.data(), static_cast<std::uint32_t>(value.size())});
  scalar({takes_json_text() ? Scalar::Kind::kText : Scalar::Kind::kString, text});
}

}  // namespace deltaic::connectors
