#include <gtest/gtest.h>

#include <random>

#include "index/id_sorter.hpp"
#include "scratch_blobs.hpp"

namespace deltaic {
namespace {

std::vector<IdEntry> read_all(std::span<const RunPtr> runs) {
  std::vector<IdEntry> entries;
  for (IdCursor cursor(runs, 0); cursor.valid(); cursor.next()) entries.push_back(cursor.entry());
  return entries;
}

/// Few hashes make long buckets, and wide gaps between ids make long entries.
TEST(IdRuns, AreSortedFoundAndMergedLikeAList) {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937_64 random(seed);
    ScratchBlobs blobs;
    const std::uint64_t hashes = std::uint64_t{1} << random() % 33;
    const auto any_hash = [&] { return static_cast<std::uint32_t>(random() % hashes * 0x9E3779B1); };
    std::vector<IdEntry> all;
    std::vector<RunPtr> runs;
    for (auto first = static_cast<std::int64_t>(random() >> (4 + random() % 60)); runs.size() < 3;) {
      const auto count = static_cast<std::int64_t>(1 + random() % (seed % 8 == 0 ? 50'000 : 300));
      const auto gap = static_cast<std::int64_t>(1 + random() % (seed % 2 == 0 ? 1 : 80'000));
      IdSorter sorter(blobs, first, first + count * gap);
      std::vector<IdEntry> own;
      for (std::int64_t i = count; i-- > 0;) {
        const IdEntry& entry = own.emplace_back(IdEntry{any_hash(), first + i * gap});
        sorter.add(0, {&entry.hash, 1}, &entry.id);
      }
      std::ranges::sort(own);
      const IdRun run(*runs.emplace_back(sorter.finish()));
      for (const std::uint32_t hash : {own[random() % own.size()].hash, any_hash(), 0U, UINT32_MAX}) {
        IdRun::Span span;
        run.find({&hash, 1}, &span);
        std::vector<IdEntry> found;
        for (; span.first < span.end; ++span.first) found.push_back({hash, run.id(span.first)});
        EXPECT_TRUE(std::ranges::equal(found, std::ranges::equal_range(own, hash, {}, &IdEntry::hash)));
      }
      all.insert(all.end(), own.begin(), own.end());
      first += count * gap + static_cast<std::int64_t>(random() >> (4 + random() % 60));
    }
    std::ranges::sort(all);
    EXPECT_TRUE(read_all(runs) == all);

    const auto is_kept = [&](std::int64_t id) { return id % 3 != 0 || id == all[0].id; };
    const RunPtr merged = merge_id_runs(runs, blobs, all.size(), is_kept);
    std::vector<IdEntry> kept;
    std::ranges::copy_if(all, std::back_inserter(kept), is_kept, &IdEntry::id);
    EXPECT_TRUE(read_all({&merged, 1}) == kept);
  }
}

}  // namespace
}  // namespace deltaic
