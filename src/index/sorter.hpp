#pragma once

#include <mutex>

#include "base/parallel.hpp"
#include "index/index.hpp"

namespace deltaic {

/// Turns entries in any order into an index: sorts them, adds the weights of equal ones and drops zeros.
/// Past its share of the memory it writes runs to files. Those go when the index does, unless it is
/// committed, so this is also how any large Z-set is consolidated or put aside.
class Sorter {
 public:
  explicit Sorter(BlobSpace& space);
  ~Sorter();

  /// Copies the entry. Workers may call at once.
  void add(Worker worker, const Entry& entry) { add(worker, std::span(&entry, 1)); }
  void add(Worker worker, std::span<const Entry> entries);
  /// Call when no worker is running. The sorter is empty again afterwards.
  Index finish();

 private:
  class Buffer;
  RunPtr write(const std::vector<Buffer*>& buffers, bool spread);

  BlobSpace& space_;
  std::size_t worker_bytes_;
  PerWorker<Buffer> buffers_;
  std::mutex mutex_;
  Index spilled_;
};

}  // namespace deltaic
