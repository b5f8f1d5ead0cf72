#include "zset/encoding.hpp"

#include <gtest/gtest.h>

namespace deltaic {
namespace {

duckdb::unique_ptr<duckdb::DataChunk> rows_of(const std::string& query) {
  // Never destroyed: at exit, DuckDB's destructor would write to a thread-local that has already gone.
  static auto* const database = new duckdb::DuckDB;
  static auto* const connection = new duckdb::Connection(*database);
  const auto result = connection->Query(query);
  result->ThrowIfError();
  return result->Fetch();
}

std::vector<std::string> encoded(const duckdb::DataChunk& rows, const Field& field) {
  RowEncoder encoder({field});
  encoder.encode(rows);
  std::vector<std::string> bytes;
  for (std::size_t i = 0; i < rows.size(); ++i) bytes.emplace_back(encoder.row(i));
  return bytes;
}

TEST(Encoding, GivesBackEveryType) {
  const auto rows = rows_of("FROM test_all_types()");
  RowEncoder encoder(exact_fields(rows->ColumnCount()));
  encoder.encode(*rows);
  std::vector<const char*> decoding;
  for (std::size_t i = 0; i < rows->size(); ++i) decoding.push_back(encoder.row(i).data());
  std::vector<const char*> skipping = decoding;
  for (const duckdb::Vector& column : rows->data) {
    SCOPED_TRACE(column.GetType().ToString().substr(0, 60));
    duckdb::Vector decoded(column.GetType());
    decode_column(decoding.data(), rows->size(), decoded);
    skip_column(skipping.data(), rows->size(), column.GetType());
    ASSERT_EQ(decoding, skipping);
    for (std::size_t i = 0; i < rows->size(); ++i)
      EXPECT_EQ(decoded.GetValue(i).ToString(), column.GetValue(i).ToString());
  }
}

TEST(Encoding, OrdersAsDuckDBDoes) {
  for (const std::string values : {
           "[-170141183460469231731687303715884105728, -9223372036854775809, -257, -256, -1, 0, 220, 221, "
           "256, 9223372036854775808, NULL]",
           "['-inf', '-1', '-5e-324', '0', '1.5', 'inf', 'nan', NULL]::DOUBLE[]",
           "['', chr(0), chr(0) || 'a', chr(1), chr(2), 'a', 'a' || chr(0), 'ab', 'é', NULL]",
           "[INTERVAL '-1 day', INTERVAL '23 hours', INTERVAL '29 days', INTERVAL '1 month', INTERVAL '31 "
           "days']",
           "[[], [1], [1, 2], [1, NULL], [2], [NULL], NULL]",
           "[(1, 'b'), (1, NULL), (2, ''), (NULL, 'a'), NULL]",
       }) {
    for (const bool descending : {false, true}) {
      for (const bool nulls_first : {false, true}) {
        const std::string query = "SELECT unnest(" + values + ") ORDER BY 1" + (descending ? " DESC" : "") +
                                  (nulls_first ? " NULLS FIRST" : " NULLS LAST");
        const auto rows = rows_of(query);
        const auto bytes = encoded(*rows, {0, true, descending, nulls_first});
        EXPECT_EQ(std::ranges::adjacent_find(bytes, std::greater_equal()), bytes.end()) << query;
        for (const std::string& value : bytes) {
          EXPECT_EQ(skip_value(value.data(), rows->data[0].GetType(), descending),
                    value.data() + value.size())
              << query;
        }
      }
    }
  }
}

TEST(Encoding, KeysAreEqualWhereRowsDiffer) {
  for (const std::string values :
       {"['0.0', '-0.0']::DOUBLE[]", "['nan', '-nan']::FLOAT[]", "[INTERVAL 30 DAY, INTERVAL 1 MONTH]"}) {
    const auto rows = rows_of("SELECT unnest(" + values + ")");
    EXPECT_EQ(encoded(*rows, Field::key(0))[0], encoded(*rows, Field::key(0))[1]) << values;
    EXPECT_NE(encoded(*rows, Field::exact(0))[0], encoded(*rows, Field::exact(0))[1]) << values;
  }
}

}  // namespace
}  // namespace deltaic
