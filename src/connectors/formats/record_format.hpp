#pragma once

#include "connectors/formats/row_target.hpp"

namespace deltaic::connectors {

/// A schema registry's framing of a message: a zero, and the id of a schema.
inline constexpr std::size_t kRegistryFraming = 5;
inline bool has_registry_framing(std::string_view message) {
  return message.size() >= kRegistryFraming && message[0] == '\0';
}

/// Reads the records of a block whose input knows their form. Several threads may use one at once.
class RecordFormat {
 public:
  virtual ~RecordFormat() = default;

  /// Whether a record, or the key of a message, has this form. Any other is text. The rest are only for those
  /// that have.
  virtual bool reads(std::string_view /*message*/) const { return true; }

  /// These throw `BadRecord`, perhaps after some of the record was shown.
  virtual void walk(std::string_view record, RowTarget& rows) const = 0;
  /// A key that is one value goes to `only_column`, which is empty if the source's key has several.
  virtual void walk_key(std::string_view /*key*/, std::string_view /*only_column*/,
                        ValueTarget& /*row*/) const {}
  /// JSON, or the plain text of one value.
  virtual std::string as_text(std::string_view key) const { return std::string(key); }
  /// As Kafka Connect would write it in JSON, with its schema.
  virtual std::string as_connect_json(std::string_view message) const { return std::string(message); }
};

}  // namespace deltaic::connectors
