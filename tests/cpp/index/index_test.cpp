#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <random>

#include "base/hash.hpp"
#include "deltaic/error.hpp"
#include "index/cursor.hpp"
#include "index/sorter.hpp"
#include "scratch_blobs.hpp"

namespace deltaic {
namespace {

using Model = std::map<std::pair<std::uint32_t, std::string>, std::int64_t>;

std::string key_number(std::uint64_t number) { return std::to_string(10000 + number); }

/// Adds a random change to both. Tails of zero bytes and of many lengths try the ends of the sort's words.
void add_random_change(std::mt19937_64& random, std::size_t entries, std::uint64_t keys, BlobSpace& blobs,
                       Index& index, Model& model) {
  Sorter sorter(blobs);
  for (std::size_t i = 0; i < entries; ++i) {
    std::string bytes = key_number(random() % keys);
    const std::uint32_t hash = hash32(bytes);
    bytes.append(random() % 500 == 0 ? 5000 : random() % 20, '\0');
    for (std::uint64_t left = random() % 3; left > 0; --left)
      bytes.push_back(static_cast<char>(random() % 3 * 127));
    const auto weight = static_cast<std::int64_t>(random() % 5) * (i % 9 == 0 ? -4 : 1) - 2;
    sorter.add(static_cast<Worker>(i % worker_count()), {hash, bytes, weight});
    if ((model[{hash, bytes}] += weight) == 0) model.erase({hash, bytes});
  }
  index.add(sorter.finish());
}

std::vector<Model::value_type> rest_of(Cursor& cursor) {
  std::vector<Model::value_type> found;
  for (; cursor.valid(); cursor.next())
    found.push_back({{cursor.entry().hash, std::string(cursor.entry().bytes)}, cursor.entry().weight});
  return found;
}

void expect_same(const Index& index, const Model& model, const std::string& key) {
  using Entries = std::vector<Model::value_type>;
  Cursor cursor(index);
  cursor.seek(0);
  EXPECT_TRUE(rest_of(cursor) == Entries(model.begin(), model.end()));

  const std::uint32_t hash = hash32(key);
  const std::string middle = key + std::string(9, '\0');
  const auto first = model.lower_bound({hash, key});
  const auto split = model.lower_bound({hash, middle});
  const auto last = model.lower_bound({hash, key + "\xFF"});
  cursor.seek_key(hash, key);
  EXPECT_TRUE(rest_of(cursor) == Entries(first, last));
  cursor.seek_key_past(hash, key, [&](std::string_view bytes) { return bytes < middle; });
  EXPECT_TRUE(rest_of(cursor) == Entries(split, last));
  cursor.seek_key_backwards(hash, key, middle);
  EXPECT_TRUE(rest_of(cursor) ==
              Entries(std::make_reverse_iterator(split), std::make_reverse_iterator(first)));
  EXPECT_EQ(cursor.weight_of(hash, middle), model.contains({hash, middle}) ? split->second : 0);
}

TEST(Index, EqualsAMapThroughChangesAndMerges) {
  for (const std::uint64_t seed : {1, 2, 3}) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937_64 random(seed);
    const std::uint64_t keys = std::array{2, 60, 9000}.at(seed - 1);
    ScratchBlobs blobs;
    Index index;
    Model model;
    for (const std::size_t entries : {0, 1, 40000, 300, 7, 900, 900, 3, 25000, 50}) {
      add_random_change(random, entries, keys, blobs, index, model);
      if (const auto first = due_for_merging(index)) {
        const RunPtr merged = merge_runs(std::span(index.runs).subspan(*first), blobs, true);
        index.runs.resize(*first);
        if (merged) index.runs.push_back(merged);
      }
      expect_same(index, model, key_number(random() % (keys + 1)));
    }
  }
}

TEST(Index, SortsOneKeyThatIsCutIntoShares) {
  std::mt19937_64 random(4);
  ScratchBlobs blobs;
  Model model;
  Sorter sorter(blobs);
  const std::string key = key_number(0);
  for (int i = 0; i < 100000; ++i) {
    const std::string bytes = key + std::to_string(random() % (i % 2 == 0 ? 3 : 40000));
    sorter.add(static_cast<Worker>(i % worker_count()), {hash32(key), bytes, 1});
    ++model[{hash32(key), bytes}];
  }
  expect_same(sorter.finish(), model, key);
}

TEST(Index, MergesRunsSoonerWhenTheyAreProbed) {
  std::mt19937_64 random(5);
  ScratchBlobs blobs;
  Index index;
  Model model;
  for (const std::size_t entries : {60000, 500, 500, 500})
    add_random_change(random, entries, 9000, blobs, index, model);
  EXPECT_EQ(due_for_merging(index), std::nullopt);

  Cursor cursor(index);
  cursor.expect({{index.runs.back()}});
  Cursor probes({{index.runs.back()}});
  for (probes.seek(0); probes.valid(); probes.next()) {
    const auto found = model.find({probes.entry().hash, std::string(probes.entry().bytes)});
    EXPECT_EQ(cursor.weight_of(probes.entry().hash, probes.entry().bytes),
              found == model.end() ? 0 : found->second);
  }
  EXPECT_EQ(due_for_merging(index), 1);
}

TEST(Index, NamesTheFileThatHasAFlippedBit) {
  ScratchBlobs blobs;
  Sorter sorter(blobs);
  for (int i = 0; i < 50000; ++i) sorter.add(0, {hash32(std::to_string(i)), std::to_string(i), 1});
  const Index index = sorter.finish();
  const auto path = blobs.path_of(index.runs.at(0)->blob->ref());
  {
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    const int byte = file.seekg(100000).get();
    file.seekp(100000).put(static_cast<char>(byte ^ 4));
  }
  try {
    Cursor cursor(index);
    cursor.seek(0);
    rest_of(cursor);
    FAIL() << "the damage went unnoticed";
  } catch (const StoreError& error) {
    EXPECT_NE(std::string(error.what()).find(path.string()), std::string::npos);
  }
}

}  // namespace
}  // namespace deltaic
