#pragma once

#include <duckdb/storage/buffer_manager.hpp>

#include "base/memory.hpp"

namespace deltaic::store {

/// A budget within DuckDB's `memory_limit`. What we take counts as in use there, so DuckDB spills to make
/// room.
class SharedMemoryLimit final : public MemoryBudget {
 public:
  explicit SharedMemoryLimit(duckdb::DatabaseInstance& duckdb)
      : buffers_(duckdb::BufferManager::GetBufferManager(duckdb)) {}

  std::uint64_t limit() const override { return buffers_.GetMaxMemory(); }

 private:
  bool reserve(std::uint64_t bytes) override {
    // We can spill and DuckDB may be unable to, so the last quarter is left to it. Even a reservation that
    // fails counts for a moment, and would fail another thread's allocation.
    const std::uint64_t most = limit() / 4 * 3;
    if (const std::uint64_t wanted = buffers_.GetUsedMemory() + bytes;
        wanted > most && wanted > most + cached_bytes())
      return false;
    try {
      buffers_.ReserveMemory(bytes);
      return true;
    } catch (const duckdb::Exception&) {
      return false;
    }
  }
  void release(std::uint64_t bytes) override { buffers_.FreeReservedMemory(bytes); }

  std::uint64_t cached_bytes() const {
    for (const auto& use : buffers_.GetMemoryUsageInfo()) {
      if (use.tag == duckdb::MemoryTag::EXTERNAL_FILE_CACHE) return use.size;
    }
    return 0;
  }

  duckdb::BufferManager& buffers_;
};

}  // namespace deltaic::store
