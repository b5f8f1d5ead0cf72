// A function's result, before its column's type is known.
#pragma once

#include "deltaic/function.hpp"
#include "zset/batch.hpp"

namespace deltaic::frames::chains {

/// A value that cannot be stored, or that does not fit a type.
class Misfit : public InputError {
 public:
  using InputError::InputError;
};

struct Datum {
  enum class Shape : std::uint8_t { kPlain, kList, kFields };

  /// The one value that `show` gives to its visitor.
  static Datum of(const std::function<void(ResultVisitor&)>& show);

  /// The narrowest type that holds this and all values of `type`. Where no value was seen, it has NULL's
  /// type.
  duckdb::LogicalType widen(const duckdb::LogicalType& type) const;
  /// The same value exactly, in a type that has been through `storable`.
  duckdb::Value as(const duckdb::LogicalType& type) const;

  Shape shape = Shape::kPlain;
  duckdb::Value plain = duckdb::Value();
  std::vector<Datum> members;
  /// Of the fields.
  std::vector<std::string> names;
};

/// `type` with a real one wherever it has NULL's.
duckdb::LogicalType storable(const duckdb::LogicalType& type);

}  // namespace deltaic::frames::chains
