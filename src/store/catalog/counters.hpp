// How far each sequence has got.
//
// A value must not be given twice even if the transaction that took it never commits. So the catalog has a
// bound for each sequence, written beside all transactions and before any value up to it is given. A writer
// that leaves in good order puts back what it has not used, so only a crash leaves a gap.
#pragma once

#include <map>
#include <mutex>
#include <span>

#include "store/catalog/snapshot.hpp"

namespace deltaic::store {

class Storage;
class Transaction;

/// Safe from any thread. The objects are sequences.
class Counters {
 public:
  struct State {
    std::int64_t next = 0;
    std::optional<std::int64_t> last;
  };

  explicit Counters(Storage& storage) : storage_(storage) {}

  State peek(const Object& sequence);

  /// These two make the process the writer. Passing a bound of the sequence is a `QueryError`.
  void take(Transaction& transaction, const Object& sequence, std::span<std::int64_t> values);
  void set_next(Transaction& transaction, const Object& sequence, std::int64_t value);

  /// Call before the process stops being the writer. It gives no value while the lock is held.
  std::unique_lock<std::mutex> put_back(const Objects& objects);

 private:
  struct Counter {
    State state;
    /// How many values it has given, and how many more the catalog's bound covers.
    std::uint64_t given = 0;
    std::uint64_t covered = 0;
  };

  std::unique_lock<std::mutex> lock_as_writer(Transaction& transaction);
  Counter& counter_of(const Sequence& sequence);
  State stored(const Sequence& sequence);
  void store(const std::map<std::uint64_t, std::string>& records);

  Storage& storage_;
  std::mutex mutex_;
  std::map<std::uint64_t, Counter> counters_;
};

}  // namespace deltaic::store
