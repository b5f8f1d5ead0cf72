// How DuckDB reads a table or a materialized view.
#pragma once

#include <mutex>

#include <duckdb/function/table_function.hpp>

#include "sql/entries.hpp"
#include "store/rows/restriction.hpp"

namespace deltaic::sql {

/// The keys that the other side of a join has, which is read first (see key_join.hpp).
struct JoinedKeys {
  std::mutex mutex;
  std::vector<std::string> keys;
  /// Past this many, the keys are dropped and the table is scanned.
  std::size_t limit = 0;
  bool too_many = false;
};

struct ScanData final : duckdb::TableFunctionData {
  explicit ScanData(std::shared_ptr<StoreTable> scanned) : table(std::move(scanned)) {}

  duckdb::unique_ptr<duckdb::FunctionData> Copy() const override {
    return duckdb::make_uniq<ScanData>(*this);
  }
  bool Equals(const duckdb::FunctionData& other) const override;

  std::shared_ptr<StoreTable> table;
  std::optional<store::Version> version;
  /// What the filters above the scan imply. They stay in the plan, so a copy of it may lose these.
  std::vector<store::Restriction> restrictions;
  std::shared_ptr<JoinedKeys> joined_keys;
};

inline constexpr const char* kScanFunctionName = "deltaic_table";

duckdb::TableFunction scan_function();

}  // namespace deltaic::sql
