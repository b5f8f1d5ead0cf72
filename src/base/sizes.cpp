#include "base/sizes.hpp"

#include <cstdlib>
#include <random>

namespace deltaic {
namespace {

Sizes tiny_sizes(std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto from = [&](std::uint64_t least) { return least + random() % (7 * least); };
  return {.delivery_rows = from(3),
          .delivery_bytes = from(200),
          .block_bytes = from(256),
          .round_bytes = from(1024),
          .round_values = from(200),
          .message_bytes = from(16),
          .inline_rows = from(2),
          .inline_bytes = from(128),
          .piece_rows = from(32),
          .segments_folded = 2 + random() % 3,
          .few_dead_rows = from(1),
          .listed_id_bytes = from(2),
          .sorted_ids = from(256),
          .bundled_ids = from(64),
          .inline_run_bytes = from(256),
          .bytes_merged_in_commit = from(64),
          .bytes_removed_in_commit = from(256),
          .sampled_rows = 2 + seed % 2,
          .slice_rows = from(2),
          .window_query_rows = from(8),
          .open_group_rows = from(2)};
}

}  // namespace

const Sizes& sizes() {
  static const Sizes chosen = [] {
    const char* seed = std::getenv("DELTAIC_TINY_SIZES");
    return seed != nullptr && *seed != 0 ? tiny_sizes(std::strtoull(seed, nullptr, 10)) : Sizes{};
  }();
  return chosen;
}

}  // namespace deltaic
