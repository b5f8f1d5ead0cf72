#include "operators/hashed_cache.hpp"

#include <cmath>

namespace deltaic::operators {

std::shared_ptr<const HashedRows> HashedCache::get(const Step& step, const store::ObjectPtr& table,
                                                   double worth, const Make& make) {
  constexpr std::uint64_t kMostBytes = 128 << 20;
  constexpr std::uint64_t kPartsOfLimit = 32;
  const auto rows = static_cast<double>(table->contents.rows);
  if (step.cached_bytes == nullptr) return rows <= worth ? make(UINT64_MAX) : nullptr;
  if (table_.lock() != table) std::tie(table_, spent_, rows_) = std::tuple(table, 0.0, nullptr);
  spent_ += worth;
  if (rows_ || std::max(spent_, worth) < rows) return rows_;

  const std::uint64_t all = std::min(kMostBytes, step.memory().limit() / kPartsOfLimit);
  const std::uint64_t room = (all - std::min(all, step.cached_bytes->load())) / 4;
  const auto made = make(rows <= worth ? UINT64_MAX : room);
  if (!made || made->bytes() > room) {
    spent_ = -HUGE_VAL;
    return made;
  }
  *step.cached_bytes += made->bytes();
  return rows_ = {made.get(),
                  [made, &cached = *step.cached_bytes](const HashedRows*) { cached -= made->bytes(); }};
}

}  // namespace deltaic::operators
