#include <gtest/gtest.h>

#include <duckdb/main/extension/extension_loader.hpp>

#include "database/script.hpp"

namespace deltaic::database {
namespace {

/// Has the function `counted(x)`, which gives x, and counts how often DuckDB binds it.
class RepeatedStatement : public testing::TestWithParam<const char*> {
 protected:
  RepeatedStatement() {
    const duckdb::bind_scalar_function_t bind =
        [](auto& /*call*/) -> duckdb::unique_ptr<duckdb::FunctionData> {
      ++bindings;
      return nullptr;
    };
    duckdb::ExtensionLoader(connection_.database().duckdb(), "counting")
        .RegisterFunction(duckdb::ScalarFunction("counted", Types{duckdb::LogicalType::BIGINT},
                                                 duckdb::LogicalType::BIGINT,
                                                 duckdb::ScalarFunction::NopFunction, bind));
    run_script(connection_,
               "CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT, seen TIMESTAMP DEFAULT now()); INSERT INTO "
               "t (id, n) SELECT i, i FROM range(5000) r(i)",
               {});
  }

  void run(std::int64_t parameter) { run_script(connection_, GetParam(), {.params = {parameter}}); }

  static inline int bindings = 0;

 private:
  Connection connection_{Database::temporary(), {}};
};

TEST_P(RepeatedStatement, IsNotBoundAgain) {
  bindings = 0;
  for (std::int64_t parameter = 0; parameter < 3; ++parameter) run(parameter);
  ASSERT_GT(std::exchange(bindings, 0), 0);
  for (std::int64_t parameter = 3; parameter < 20; ++parameter) run(parameter);
  EXPECT_EQ(bindings, 0);
}

INSTANTIATE_TEST_SUITE_P(Statements, RepeatedStatement,
                         testing::Values("SELECT counted(n) FROM t WHERE id = ?",
                                         "SELECT counted(n), id + ? FROM t",
                                         "SELECT counted(n) FROM t ORDER BY id LIMIT ?",
                                         "SELECT n % 3, sum(counted(n)) FROM t WHERE n > ? GROUP BY ALL",
                                         "INSERT INTO t VALUES (5000 + ?, counted(1), NULL)",
                                         "INSERT INTO t (id, n) VALUES (5000 + ?, counted(1))",
                                         "UPDATE t SET n = counted(n), seen = now() WHERE id = ?",
                                         "UPDATE t SET n = counted(n) + 1 WHERE id = ?",
                                         "DELETE FROM t WHERE counted(n) = ?"));

}  // namespace
}  // namespace deltaic::database
