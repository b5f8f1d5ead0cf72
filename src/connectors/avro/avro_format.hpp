#pragma once

#include <mutex>

#include "connectors/avro/avro_schema.hpp"
#include "connectors/formats/record_format.hpp"

namespace deltaic::connectors {

/// Records that were written with one schema. Its fields go to the columns of their names, or of their
/// aliases. A schema that is no record has the one field `value`.
class AvroFormat final : public RecordFormat {
 public:
  /// As for `AvroSchema`.
  explicit AvroFormat(std::span<const std::string> texts);

  const AvroType& type() const { return schema_.root(); }
  /// With their defaults as backfills.
  const std::vector<store::Column>& columns() const { return columns_; }

  void walk(std::string_view record, RowTarget& rows) const override;
  void walk_key(std::string_view key, std::string_view only_column, ValueTarget& row) const override;
  std::string as_text(std::string_view key) const override;
  std::string as_connect_json(std::string_view message) const override;

 private:
  void walk_fields(std::string_view record, const std::vector<store::Column>& columns,
                   ValueTarget& row) const;

  AvroSchema schema_;
  std::vector<store::Column> columns_;
  mutable std::once_flag describing_;
  mutable std::string connect_schema_;
};

}  // namespace deltaic::connectors
