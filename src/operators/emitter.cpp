#include "operators/emitter.hpp"

#include "base/check.hpp"
#include "index/cursor.hpp"

namespace deltaic::operators {

Emitter::Emitter(const Layout& first, const Layout* second, const plan::Columns& columns, Worker worker,
                 Consumer out)
    : sides_{Side{&first}, Side{second}}, worker_(worker), out_(std::move(out)) {
  const auto read_from = [&](Side& side, plan::ColumnId column) {
    for (std::size_t i = 0; side.layout != nullptr && i < side.layout->parts().size(); ++i) {
      const Layout::Part& part = side.layout->parts()[i];
      if (!part.readable || part.column != column) continue;
      side.targets.resize(std::max(side.targets.size(), i + 1));
      side.targets[i] = types_.size();
      types_.push_back(part.type);
      return true;
    }
    return false;
  };
  for (const plan::ColumnId column : columns) {
    check(read_from(sides_[0], column) || read_from(sides_[1], column),
          "an index lacks a column that is read from it");
  }
}

void Emitter::emit_copy(Weight weight, const char* first, std::string_view second) {
  if (weight == 0) return;
  auto* copy = static_cast<char*>(copies_.allocate(second.size() + kDecodePadding, 1));
  std::ranges::copy(second, copy);
  emit(weight, first, copy);
}

void Emitter::flush() {
  const std::size_t count = weights_.size();
  if (count == 0) return;
  if (count > capacity_ && !types_.empty()) {
    chunk_.Destroy();
    chunk_.Initialize(duckdb::Allocator::DefaultAllocator(), types_, count);
    capacity_ = count;
  } else {
    chunk_.Reset();
  }
  for (const Side& side : sides_) {
    if (!side.targets.empty()) positions_ = side.rows;
    for (std::size_t i = 0; i < side.targets.size(); ++i) {
      const Layout::Part& part = side.layout->parts()[i];
      if (const auto target = side.targets[i]) {
        decode_column(positions_.data(), count, chunk_.data[*target]);
      } else {
        skip_column(positions_.data(), count, part.type, part.descending);
      }
    }
  }
  chunk_.SetCardinalityUnsafe(count);
  out_(worker_, {chunk_, weights_.data()});
  weights_.clear();
  for (Side& side : sides_) side.rows.clear();
  copies_.release();
}

void emit_all(const Index& index, const Layout& layout, const plan::Columns& columns, const Consumer& out) {
  for_each_range(index.stored_entries(), [&](Worker worker, HashRange range) {
    Emitter emitter(layout, nullptr, columns, worker, std::cref(out));
    Cursor cursor(index);
    for (cursor.seek(range.first); cursor.valid() && cursor.entry().hash <= range.last; cursor.next()) {
      emitter.emit(cursor.entry().weight, cursor.entry().bytes.data());
    }
    emitter.flush();
  });
}

}  // namespace deltaic::operators
