#pragma once

#include "connectors/contract/settings.hpp"
#include "connectors/formats/spelling.hpp"
#include "connectors/formats/value_target.hpp"

namespace deltaic::connectors {

/// Whether a value is NULL in a column that is not text.
inline bool stands_for_null(const Scalar& value) {
  if (value.kind != Scalar::Kind::kCell && value.kind != Scalar::Kind::kFolder) return false;
  const std::string_view text = trimmed(value.text);
  return text.empty() || (value.kind == Scalar::Kind::kCell ? is_missing_marker(text) : text == "NULL");
}

/// Whether such a value is also a likely text, as NA is for North America. A column that has had nothing else
/// is text, so that it is not lost.
inline bool may_be_text(const Scalar& value, const SourceSettings& settings) {
  const std::string_view text = trimmed(value.text);
  return text == "NA" || text == "None" || (text.empty() && !settings.null_cells.empty());
}

}  // namespace deltaic::connectors
