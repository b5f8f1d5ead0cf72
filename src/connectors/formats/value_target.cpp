#include "connectors/formats/value_target.hpp"

#include <duckdb/common/types/blob.hpp>

namespace deltaic::connectors {

void ValueTarget::bytes(std::string_view value) {
  const std::string text = duckdb::Blob::ToBase64({value.data(), static_cast<std::uint32_t>(value.size())});
  scalar({takes_json_text() ? Scalar::Kind::kText : Scalar::Kind::kString, text});
}

}  // namespace deltaic::connectors
