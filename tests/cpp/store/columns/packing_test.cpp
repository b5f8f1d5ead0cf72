#include "store/columns/packing.hpp"

#include <gtest/gtest.h>

#include <random>

namespace deltaic::store {
namespace {

/// Returns the packed size.
std::size_t check_packing(const std::vector<std::uint64_t>& values) {
  std::vector<std::uint64_t> spoiled = values;
  std::string bytes;
  const Packing packing = pack(spoiled, bytes);
  const std::size_t size = bytes.size();
  bytes.append(kPackingPadding, '\xff');
  std::string_view rest(bytes.data(), size);
  const Packed packed(packing, rest, values.size());
  EXPECT_TRUE(rest.empty());
  std::vector<std::uint64_t> wide(values.size());
  std::vector<std::uint32_t> narrow(values.size());
  packed.unpack(wide.data());
  packed.unpack(narrow.data());
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < values.size(); ++i)
    wrong +=
        packed[i] != values[i] || wide[i] != values[i] || narrow[i] != static_cast<std::uint32_t>(values[i]);
  EXPECT_EQ(wrong, 0);
  return size;
}

TEST(Packing, GivesEachValueBackWithAndWithoutVectors) {
  constexpr unsigned kSeed = 3;
  SCOPED_TRACE(testing::Message() << "seed " << kSeed);
  std::mt19937_64 random(kSeed);
  const auto of_bits = [&](std::size_t bits) { return bits == 0 ? 0 : random() >> (64 - bits); };
  for (std::size_t width = 0; width <= 64; ++width) {
    for (const std::size_t count : {1, 2, 7, 8, 67, 300, 301, 302}) {
      SCOPED_TRACE(testing::Message() << count << " of width " << width);
      const std::uint64_t base = random();
      const std::uint64_t slope = count % 2 == 0 ? 0 : of_bits(random() % 65);
      const std::uint64_t factor = count % 3 == 0 ? 1 : of_bits(random() % 40);
      std::vector<std::uint64_t> values;
      for (std::size_t i = 0; i < count; ++i) values.push_back(base + i * slope + of_bits(width) * factor);
      check_packing(values);
    }
  }
}

TEST(Packing, SpendsNoBitsOnASequenceOrACommonFactor) {
  std::vector<std::uint64_t> falling;
  std::vector<std::uint64_t> seconds;
  for (std::uint64_t i = 0; i < 800; ++i) {
    falling.push_back(5 - 7 * i);
    seconds.push_back(i * 11 % 16 * 1'000'000);
  }
  EXPECT_EQ(check_packing(falling), 0);
  EXPECT_EQ(check_packing(seconds), 400);
}

}  // namespace
}  // namespace deltaic::store
