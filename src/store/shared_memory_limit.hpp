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
    try {
      buffers_.ReserveMemory(bytes);
      return true;
    } catch (const duckdb::Exception&) {
      return false;
    }
  }
  void release(std::uint64_t bytes) override { buffers_.FreeReservedMemory(bytes); }

  duckdb::BufferManager& buffers_;
};

}  // namespace deltaic::store
