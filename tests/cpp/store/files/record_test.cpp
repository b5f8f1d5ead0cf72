#include "store/files/record.hpp"

#include <gtest/gtest.h>

#include "deltaic/error.hpp"
#include "store/catalog/column_types.hpp"

namespace deltaic::store {
namespace {

using duckdb::LogicalType;

TEST(Record, FieldsThatAnOlderWriterLackedReadAsEmpty) {
  RecordWriter out;
  out.list(std::vector<std::uint64_t>{7, UINT64_MAX},
           [](RecordWriter& item, std::uint64_t n) { item.number(n); });
  out.bytes("end");
  const std::string record = out.finish();

  RecordReader in(record);
  const auto items = in.list([](RecordReader& item) { return std::pair{item.number(), item.text()}; });
  EXPECT_EQ(items, (decltype(items){{7, ""}, {UINT64_MAX, ""}}));
  EXPECT_EQ(in.text(), "end");
  EXPECT_EQ(in.optional_number(), std::nullopt);
}

TEST(Record, AFieldThatIsCutShortIsAnError) {
  EXPECT_THROW(RecordReader("\x80").number(), StoreError);
  EXPECT_THROW(RecordReader("\x05xy").bytes(), StoreError);
}

TEST(ColumnTypes, WideningKeepsTheExtremes) {
  const Types types{LogicalType::TINYINT,        LogicalType::UTINYINT,       LogicalType::SMALLINT,
                    LogicalType::USMALLINT,      LogicalType::INTEGER,        LogicalType::UINTEGER,
                    LogicalType::BIGINT,         LogicalType::UBIGINT,        LogicalType::HUGEINT,
                    LogicalType::UHUGEINT,       LogicalType::FLOAT,          LogicalType::DOUBLE,
                    LogicalType::DECIMAL(10, 2), LogicalType::DECIMAL(19, 0), LogicalType::DECIMAL(38, 18)};
  for (const LogicalType& from : types) {
    for (const LogicalType& to : types) {
      if (!widens(from, to)) continue;
      for (const duckdb::Value& value :
           {duckdb::Value::MinimumValue(from), duckdb::Value::MaximumValue(from)}) {
        EXPECT_EQ(encode_value(value.DefaultCastAs(to).DefaultCastAs(from)), encode_value(value))
            << from.ToString() << " to " << to.ToString();
      }
    }
  }
  EXPECT_TRUE(widens(LogicalType::UINTEGER, LogicalType::BIGINT));
  EXPECT_TRUE(widens(LogicalType::INTEGER, LogicalType::DOUBLE));
  EXPECT_FALSE(widens(LogicalType::BIGINT, LogicalType::DOUBLE));
  EXPECT_FALSE(widens(LogicalType::DECIMAL(10, 2), LogicalType::DECIMAL(10, 3)));
}

}  // namespace
}  // namespace deltaic::store
