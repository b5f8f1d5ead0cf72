// The table of one function's results: `_deltaic_key`, which is its key, `_deltaic_error` and
// `_deltaic_value`.
//
// The dataset's view goes on reading the old table until the save ends. So new code, a run without `delta`
// and a wider type each start another generation of the table instead of changing it. Unless the function
// declares its type, the definition's notes hold that type as inferred so far, with NULL's type where it is
// unknown.
#pragma once

#include "frames/chains/datum.hpp"
#include "frames/chains/workspace.hpp"

namespace deltaic::frames::chains {

inline const std::string kKey = "_deltaic_key";
inline const std::string kError = "_deltaic_error";
inline const std::string kValue = "_deltaic_value";

class StoredResults {
 public:
  /// Opens the newest generation if `reuse`, and otherwise starts one. `type` is where inference starts.
  /// `likeness` is as in `operators/stored_calls.hpp`, or empty if nobody else may use the results.
  StoredResults(Workspace& workspace, std::string stem, duckdb::LogicalType type, bool is_declared,
                bool reuse, std::string likeness);

  store::ObjectId id() const { return id_; }
  /// Its name in SQL.
  std::string table() const;
  const duckdb::LogicalType& type() const { return type_; }
  const std::string& likeness() const { return likeness_; }

  /// These only note an outcome. The key must be absent. `add` throws a `Misfit`, and then notes nothing.
  void add(duckdb::uhugeint_t key, Datum value);
  void add_failure(duckdb::uhugeint_t key, const std::string& reason);
  std::size_t unwritten() const { return outcomes_.size(); }
  /// Stores what was noted, as one statement.
  void write();

 private:
  struct Outcome {
    duckdb::uhugeint_t key;
    duckdb::Value error;
    duckdb::Value value;
  };

  store::Name next_name() const;
  store::ObjectId create(store::Transaction& transaction) const;
  void insert(store::Transaction& transaction, store::ObjectId table,
              std::span<const Outcome> outcomes) const;
  /// Copies the table into a generation of the present type.
  store::ObjectId rewrite(store::Transaction& transaction) const;

  Workspace& workspace_;
  std::string stem_;
  std::string likeness_;
  bool is_declared_;
  duckdb::LogicalType type_;
  duckdb::LogicalType stored_type_;
  store::ObjectId id_ = 0;
  std::uint64_t generation_ = 0;
  std::vector<Outcome> outcomes_;
};

/// How many records of such a table failed.
std::uint64_t count_failures(const store::Transaction& transaction, store::ObjectId table);

}  // namespace deltaic::frames::chains
