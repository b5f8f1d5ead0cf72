// How DuckDB reads a table or a materialized view.
#pragma once

#include <mutex>

#include <duckdb/function/table_function.hpp>

#include "sql/entries.hpp"
#include "store/rows/restriction.hpp"

namespace deltaic::sql {

/// The keys that the other side of a join has, which is read first (see key_join.hpp).
struct JoinedKeys {
  store::IndexKey index;
  std::mutex mutex;
  std::vector<std::uint32_t> hashes;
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
  /// How many rows those leave, if an index has told.
  std::optional<std::uint64_t> rows_by_key;
  std::vector<std::shared_ptr<JoinedKeys>> joined_keys;
};

/// Adds what a condition on a scan's rows says about the table's columns, and about the expressions that it
/// has indexes on. `column_of` knows the condition's plain references.
void add_restrictions(duckdb::ClientContext& context, const store::Definition& table,
                      const duckdb::Expression& condition, const store::ColumnOf& column_of,
                      std::vector<store::Restriction>& restrictions);

inline constexpr const char* kScanFunctionName = "deltaic_table";

duckdb::TableFunction scan_function();

}  // namespace deltaic::sql
