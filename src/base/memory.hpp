#pragma once

#include <atomic>
#include <cstdint>
#include <memory_resource>
#include <mutex>
#include <unordered_set>

namespace deltaic {

/// The memory that a store's sorters, writers and operators may fill. Together they get half of the limit,
/// and each must leave free as much of that as it holds, so one that starts late still finds some.
///
/// As a memory resource it serves lists that grow with the data. A large one that does not fit lives in a
/// mapped temporary file, which the system writes out as it needs. This base has no limit. Safe from any
/// thread.
class MemoryBudget : public std::pmr::memory_resource {
 public:
  /// A part of the budget, held until this is destroyed.
  class Claim {
   public:
    explicit Claim(MemoryBudget& budget) : budget_(budget) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() { budget_.give_back(bytes_); }

    /// False if there is no room, and it then stays as it was.
    bool grow_to(std::uint64_t bytes);

   private:
    MemoryBudget& budget_;
    std::uint64_t bytes_ = 0;
  };

  static MemoryBudget& unlimited();
  virtual std::uint64_t limit() const { return UINT64_MAX; }

 private:
  /// These tell whoever else lives within the limit.
  virtual bool reserve(std::uint64_t /*bytes*/) { return true; }
  virtual void release(std::uint64_t /*bytes*/) {}

  bool take(std::uint64_t more, std::uint64_t then_held);
  void give_back(std::uint64_t bytes);

  void* do_allocate(std::size_t bytes, std::size_t alignment) final;
  void do_deallocate(void* start, std::size_t bytes, std::size_t alignment) final;
  bool do_is_equal(const memory_resource& other) const noexcept final { return this == &other; }

  std::atomic<std::uint64_t> taken_{0};
  std::mutex mutex_;
  std::unordered_set<void*> mapped_;
};

}  // namespace deltaic
