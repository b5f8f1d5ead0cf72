#pragma once

#include <array>
#include <memory_resource>

#include "operators/layout.hpp"

namespace deltaic::operators {

/// Turns encoded rows into batches, a column at a time. A row is one entry, or two side by side. Use one for
/// each worker, and call `flush` at the end.
class Emitter {
 public:
  /// The batches hold `columns`, each from the first layout that has it. `second` may be null.
  Emitter(const Layout& first, const Layout* second, const plan::Columns& columns, Worker worker,
          Consumer out);

  /// The bytes must stay until the next flush. A weight of zero emits nothing.
  void emit(Weight weight, const char* first, const char* second = nullptr) {
    if (weight == 0) return;
    weights_.push_back(weight);
    sides_[0].rows.push_back(first);
    sides_[1].rows.push_back(second);
    if (weights_.size() == kBatchRows) flush();
  }
  /// The same, where the second part is not going to stay.
  void emit_copy(Weight weight, const char* first, std::string_view second);
  void flush();

  /// For the consumer: where the first (0) or second (1) entry of each row of the batch starts.
  const std::vector<const char*>& entries(std::size_t side) const { return sides_[side].rows; }

 private:
  struct Side {
    const Layout* layout = nullptr;
    /// For each part, up to the last that is read: its place in the batch.
    std::vector<std::optional<std::size_t>> targets;
    std::vector<const char*> rows;
  };

  std::array<Side, 2> sides_;
  Types types_;
  Worker worker_;
  Consumer out_;
  std::vector<Weight> weights_;
  std::vector<const char*> positions_;
  std::pmr::monotonic_buffer_resource copies_;
  duckdb::DataChunk chunk_;
  std::size_t capacity_ = 0;
};

/// Gives every entry of the index to `out`, using all cores if there are many.
void emit_all(const Index& index, const Layout& layout, const plan::Columns& columns, const Consumer& out);

}  // namespace deltaic::operators
