#pragma once

#include <shared_mutex>

#include "connectors/avro/avro_format.hpp"
#include "connectors/contract/settings.hpp"
#include "connectors/stores/http_client.hpp"

namespace deltaic::connectors {

/// A client of the interface that Confluent's schema registry has. A message in its framing is a zero, the id
/// of its schema in four bytes with the highest first, and then the record. While following, an outage is
/// waited out.
class SchemaRegistry final : public RecordFormat {
 public:
  SchemaRegistry(const RegistrySettings& settings, Surroundings& surroundings);

  /// Registers a schema, and returns what precedes each message that is written with it.
  std::string framing_for(const std::string& subject, const std::string& schema);

  /// It reads the framed messages that are not JSON.
  bool reads(std::string_view message) const override;
  void walk(std::string_view record, RowTarget& rows) const override;
  void walk_key(std::string_view key, std::string_view only_column, ValueTarget& row) const override;
  std::string as_text(std::string_view key) const override;
  std::string as_connect_json(std::string_view message) const override;

 private:
  /// With neither, it is a schema of JSON.
  struct Known {
    std::unique_ptr<const AvroFormat> format;
    std::string fault;
  };

  const Known& schema_of(std::string_view message) const;
  const AvroFormat& format_of(std::string_view message) const;
  Known fetch(std::uint32_t id) const;
  /// Adds the texts that an answer refers to, and then its own.
  void add_texts(const JsonValue& answer, std::set<std::string>& seen, std::vector<std::string>& texts) const;
  JsonValue ask(const std::string& path, const std::optional<std::string>& body = std::nullopt) const;

  std::string address_;
  Surroundings& surroundings_;
  mutable std::shared_mutex mutex_;
  mutable HttpClient client_;
  mutable std::map<std::uint32_t, Known> by_id_;
  std::map<std::pair<std::string, std::string>, std::string> framings_;
};

}  // namespace deltaic::connectors
