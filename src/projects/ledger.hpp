// Which file has made which object. One note holds a list of records, each with the object's id, the hash of
// its name, the file, the identity of the run, and the optional count of changed rows.
#pragma once

#include "store/catalog/transaction.hpp"

namespace deltaic::projects {

class Ledger {
 public:
  /// In place of the identity of a run that `is_one_model`.
  static constexpr std::uint64_t kOneModel = 1;

  struct Entry {
    /// An object that is renamed by hand is the user's from then on.
    std::uint64_t name_hash = 0;
    /// As `RunPaths` has them.
    std::string file;
    std::uint64_t run = 0;
    /// Of a table whose rows came from a query alone: its count of changed rows then.
    std::optional<std::uint64_t> derived_at;
  };

  Ledger() = default;
  explicit Ledger(const store::Transaction& transaction);

  const std::map<store::ObjectId, Entry>& entries() const { return entries_; }
  /// Null unless a run has made it.
  const Entry* find(const store::Object& object) const;
  void enter(const store::Object& object, std::string file, std::uint64_t run);
  void set_derived(const store::Object& table, bool is_derived);
  /// Whether a query decided its rows in the last run, whatever has been written to it since.
  bool was_derived(const store::Object& table) const;
  /// As `views::why_irreplaceable`, but it knows the tables that hold only what a query gave.
  std::optional<std::string> why_irreplaceable(const store::Transaction& transaction,
                                               const store::Object& object,
                                               const std::function<bool()>& can_read_again = {}) const;

  /// Forgets the objects that are gone.
  void save(store::Transaction& transaction);

 private:
  std::map<store::ObjectId, Entry> entries_;
};

}  // namespace deltaic::projects
