#include "base/persistent_map.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace deltaic {
namespace {

TEST(PersistentMap, EveryVersionStaysAsItWasAndDiffersByItsChanges) {
  constexpr std::uint64_t kSeed = 1;
  SCOPED_TRACE("seed " + std::to_string(kSeed));
  std::mt19937_64 random(kSeed);
  using Model = std::map<std::uint64_t, std::uint64_t>;
  std::vector<std::pair<PersistentMap<std::uint64_t, std::uint64_t>, Model>> versions(1);
  for (std::uint64_t value = 1; value < 3000; ++value) {
    auto [map, model] = versions[versions.size() - 1 - random() % std::min<std::size_t>(versions.size(), 3)];
    const std::uint64_t key = random() % 200;
    map.erase(key);
    model.erase(key);
    if (random() % 3 > 0) map.put(key / 2 * 2, model[key / 2 * 2] = value * 1000 + key / 2 * 2);
    versions.emplace_back(map, model);
  }
  for (const auto& [map, model] : versions) {
    Model found;
    for (const auto& item : map) found.insert(item);
    ASSERT_EQ(found, model);
    ASSERT_EQ(map.size(), model.size());
    auto [other, replayed] = versions[random() % versions.size()];
    map.for_each_change(other, [&replayed = replayed](std::uint64_t old, std::uint64_t now) {
      ASSERT_NE(old, now);
      ASSERT_EQ(replayed.erase(std::max(old, now) % 1000), old != 0);
      if (now != 0) replayed[now % 1000] = now;
    });
    ASSERT_EQ(replayed, model);
  }
}

}  // namespace
}  // namespace deltaic
