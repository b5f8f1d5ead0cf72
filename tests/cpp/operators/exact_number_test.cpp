#include "operators/exact_number.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace deltaic::operators {
namespace {

double sum_of(std::initializer_list<double> terms) {
  ExactNumber sum;
  for (const double term : terms) sum.add(term, 1);
  return static_cast<double>(sum.value());
}

TEST(ExactNumber, RoundsOnceAndCorrectly) {
  EXPECT_EQ(sum_of({1e308, 1, 1e308, -1e308, -1e308}), 1);
  EXPECT_EQ(sum_of({1, 0x1p-53}), 1);
  EXPECT_EQ(sum_of({1, 0x1p-53, 5e-324}), 1 + 0x1p-52);
  EXPECT_EQ(sum_of({-1, -0x1p-53, -5e-324}), -1 - 0x1p-52);
  EXPECT_EQ(sum_of({5e-324, 5e-324}), 1e-323);
  EXPECT_EQ(sum_of({1e308, 1e308}), HUGE_VAL);
  EXPECT_TRUE(std::isnan(sum_of({HUGE_VAL, -HUGE_VAL})));
}

TEST(ExactNumber, ATermTakenAwayLeavesNoTrace) {
  constexpr std::uint64_t kSeed = 1;
  SCOPED_TRACE("seed " + std::to_string(kSeed));
  std::mt19937_64 random(kSeed);
  for (int round = 0; round < 2000; ++round) {
    const auto [x, y, z] = std::array{std::bit_cast<double>(random()), std::bit_cast<double>(random()),
                                      std::bit_cast<double>(random())};
    ExactNumber busy;
    busy.add(x, 3);
    busy.add_product(y, z, 1);
    busy.add(z, 1);
    std::string stored;
    busy.write(stored);
    stored.append(16, '\0');

    ExactNumber loaded;
    const char* in = stored.data();
    loaded.add_stored(in, 1);
    loaded.add_product(z, y, -1);
    loaded.add(x, -3);
    ExactNumber plain;
    plain.add(z, 1);
    std::string got;
    std::string wanted;
    loaded.write(got);
    plain.write(wanted);
    ASSERT_EQ(got, wanted);
    if (std::isfinite(z)) {
      ASSERT_EQ(static_cast<double>(loaded.value()), z);
    }
  }
}

}  // namespace
}  // namespace deltaic::operators
