// Casts that change no value, where the types alone cannot promise it.
#pragma once

#include "store/catalog/transaction.hpp"

namespace deltaic::store {

/// Whether both are numbers, both times, or both lists or structs.
bool are_alike(const duckdb::LogicalType& first, const duckdb::LogicalType& second);

/// `values` as `type`. Calls `misfit` with the number of each value that a cast back would not give again.
duckdb::Vector cast_exactly(duckdb::Vector& values, const duckdb::LogicalType& type,
                            const std::function<void(std::size_t)>& misfit);

/// Whether `type` holds exactly each value that a column has, in the current rows and in the history.
bool values_fit(const Transaction& transaction, const Object& object, std::size_t column,
                const duckdb::LogicalType& type);

/// Whether every part of the column that `type` would change has only ever been NULL.
bool has_no_values_yet(const Transaction& transaction, const Object& object, std::size_t column,
                       const duckdb::LogicalType& type);

}  // namespace deltaic::store
