#include <gtest/gtest.h>

#include "deltaic/deltaic.hpp"

namespace deltaic {
namespace {

/// Squares the column `x`, and throws before its call number `stop_at`.
Function counted_square(int& calls, int stop_at = -1) {
  const auto run = [&calls, stop_at](Work& work) {
    while (const auto records = work.next()) {
      for (const auto& record : records->fetchall()) {
        if (calls == stop_at) throw std::runtime_error("stopped");
        ++calls;
        const std::int64_t x = std::get<std::int64_t>(record[1]);
        work.succeed(std::get<std::int64_t>(record[0]),
                     [&](CellVisitor& visitor) { visitor.integer(x * x); });
      }
    }
  };
  return {.code = "square", .parameters = {{"x"}}, .run = run};
}

TEST(Chain, KeepsWhatAFunctionFinishedBeforeItThrew) {
  Store store = Store::temporary();
  store.sql("CREATE TABLE numbers AS FROM range(10) t(x)");
  const Chain numbers = store.read_dataset("numbers", {}, {.delta = true});
  int calls = 0;
  EXPECT_THROW(numbers.map("y", counted_square(calls, 4)).save("squares"), std::runtime_error);
  EXPECT_EQ(numbers.map("y", counted_square(calls)).save("squares"), 1);
  EXPECT_EQ(calls, 10);
  EXPECT_EQ(store.sql("SELECT sum(y)::BIGINT FROM squares").fetchall()[0][0], Value(std::int64_t{285}));
}

TEST(Chain, RefusesAFunctionThatSkipsRecordsOrAnswersTwice) {
  Store store = Store::temporary();
  store.sql("CREATE TABLE numbers AS FROM range(2) t(x)");
  const Chain numbers = store.read_dataset("numbers", {}, {});
  const auto answer_twice = [](Work& work) {
    work.fail(0, "once");
    work.fail(0, "twice");
  };
  EXPECT_THROW(numbers.map("y", {.run = [](Work& /*work*/) {}}).save("squares"), InputError);
  EXPECT_THROW(numbers.map("y", {.run = answer_twice}).save("squares"), InputError);
}

}  // namespace
}  // namespace deltaic
