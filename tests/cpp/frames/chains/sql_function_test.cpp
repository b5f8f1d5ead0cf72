#include <gtest/gtest.h>

#include "deltaic/deltaic.hpp"

namespace deltaic {
namespace {

using Cells = std::vector<std::vector<Value>>;

TEST(SqlFunction, IsCalledOnceForEachNewArgument) {
  Store store = Store::temporary();
  int calls = 0;
  ScalarFunction next_day{.parameters = {"DATE", "INTEGER"}, .return_type = "DATE", .code = "v1"};
  next_day.call = [&](const std::vector<Value>& arguments) -> Value {
    ++calls;
    if (std::get<std::int64_t>(arguments[1]) > 28) throw std::runtime_error("no such day");
    return std::get<std::string>(arguments[0]).substr(0, 8) +
           std::to_string(std::get<std::int64_t>(arguments[1]));
  };
  store.create_function("on_day", next_day);
  store.sql(
      "CREATE TABLE t AS SELECT (10 + i % 2)::INTEGER AS n FROM range(5000) r(i);"
      "CREATE MATERIALIZED VIEW v WITH (p = 1) AS SELECT max(on_day('2026-02-01', n)) FROM t;"
      "INSERT INTO t VALUES (11), (20), (NULL); REFRESH; DELETE FROM t WHERE n = 20; REFRESH; REFRESH v "
      "FULL");
  EXPECT_EQ(calls, 3);
  EXPECT_EQ(store.sql("FROM v").fetchall(), Cells{{"2026-02-11"}});

  next_day.code = "v2";
  store.create_function("on_day", next_day);
  EXPECT_EQ(store.refresh().at(0).strategy, Strategy::kFull);
  EXPECT_EQ(calls, 5);
  EXPECT_THROW(store.sql("INSERT INTO t VALUES (30); REFRESH"), QueryError);
}

TEST(SqlFunction, TakesBatchesAndGoesWithItsConnection) {
  Store store = Store::temporary();
  Store other = store.connect();
  other.create_function("same", {.parameters = {"VARCHAR"},
                                 .return_type = "BIGINT",
                                 .call_batch = [](const Result& arguments) { return arguments.arrow(); }});
  const std::string query = "SELECT sum(same(i::VARCHAR))::BIGINT FROM range(5000) r(i)";
  EXPECT_EQ(store.sql(query).fetchall(), Cells{{std::int64_t{12'497'500}}});
  other.close();
  EXPECT_THROW(store.sql(query), QueryError);
}

}  // namespace
}  // namespace deltaic
