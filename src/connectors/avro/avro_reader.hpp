#pragma once

#include "connectors/avro/avro_schema.hpp"

namespace deltaic::connectors {

/// Takes values in Avro's binary encoding off the front of some bytes. Any call may throw `BadRecord`.
class AvroReader {
 public:
  enum class Values : std::uint8_t {
    kMeant,
    /// Without regard to logical types, as Kafka Connect's JSON has them.
    kPlain,
  };
  /// The bytes have ended inside a value.
  struct CutOff : BadRecord {
    CutOff() : BadRecord("its Avro is cut off, or was written with another schema") {}
  };

  explicit AvroReader(std::string_view bytes, Values values = Values::kMeant);

  std::string_view rest() const { return rest_; }
  std::int64_t number();
  std::string_view bytes(std::uint64_t count);
  /// After their count.
  std::string_view bytes();

  void show(const AvroType& type, ValueTarget& target) { show(type, target, 0, nullptr); }
  /// Its fields get the names that they have in `named`, which is from `with_former_names`.
  void show(const AvroType& type, ValueTarget& target, const duckdb::LogicalType& named) {
    show(type, target, 0, type.has_alias ? &named : nullptr);
  }
  void skip(const AvroType& type) { skip(type, 0); }

 private:
  void show(const AvroType& type, ValueTarget& target, int depth, const duckdb::LogicalType* named);
  void show_parts(const AvroType& type, ValueTarget& target, int depth, const duckdb::LogicalType* named);
  void skip(const AvroType& type, int depth);
  /// Calls `visit` for each item of an array or a map.
  template <class Visit>
  void for_each_item(Visit visit);
  const AvroType& branch_of(const AvroType& type);
  std::string_view text();
  void count_value(int depth);

  std::string_view rest_;
  Values values_;
  /// A null takes no bytes, so a few could stand for any number of values.
  std::uint64_t values_left_;
};

/// What a field's default stands for, as a value of its SQL type. NULL if it has none.
duckdb::Value avro_default(const AvroType& whole, const JsonValue& given);

}  // namespace deltaic::connectors
