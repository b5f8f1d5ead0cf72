#include <gtest/gtest.h>

#include <sstream>

#include "deltaic/deltaic.hpp"

namespace deltaic {
namespace {

/// Sorted rows, as `1,a;2,b;`.
std::string text_of(const Result& result) {
  std::stringstream csv;
  result.write(csv, Format::kCsv);
  std::vector<std::string> lines;
  for (std::string line; std::getline(csv, line);) lines.push_back(line);
  std::sort(lines.begin() + 1, lines.end());
  std::string text;
  for (std::size_t i = 1; i < lines.size(); ++i) text += lines[i] + ";";
  return text;
}

class Writes : public testing::Test {
 protected:
  Store& store() { return store_; }
  Rows rows(const std::string& query) { return store_.sql(query).arrow(); }
  /// With the columns k and v.
  Rows pairs(const std::string& values) { return rows("FROM (VALUES " + values + ") r(k, v)"); }
  std::string read(const std::string& query) { return text_of(store_.sql(query)); }

 private:
  Store store_ = Store::temporary();
};

TEST_F(Writes, AppendSkipsRowsThatItHasAndRefusesOtherValues) {
  EXPECT_TRUE(store().append_table("t", pairs("(1, 'a'), (2, 'b'), (1, 'a')"), {.pk = {"k"}}));
  EXPECT_FALSE(store().append_table("t", pairs("(2, 'b')")));
  EXPECT_THROW(store().append_table("t", pairs("(3, 'c'), (2, 'x')")), ConflictError);
  EXPECT_THROW(store().append_table("t", pairs("(3, 'c'), (3, 'x')")), ConflictError);
  EXPECT_THROW(store().append_table("t", pairs("(3, 'c')"), {.pk = {"v"}}), ConflictError);
  EXPECT_TRUE(store().append_table("t", pairs("(2, 'b'), (3, 'c')")));
  EXPECT_EQ(read("FROM changes('t')"), "1,a,1,1;2,b,1,1;3,c,1,2;");
  EXPECT_EQ(text_of(store().read_delta("t", 1).zset), "3,c,1;");
  EXPECT_EQ(read("CALL verify()"), "t,3,storage;");
}

TEST_F(Writes, ALargeAppendThatOverlapsAddsOnlyTheRest) {
  store().append_table("t", rows("SELECT range AS k FROM range(300000)"), {.pk = {"k"}});
  store().append_table("t", rows("SELECT range AS k FROM range(-5, 300005)"));
  EXPECT_EQ(read("SELECT count(*), sum(_weight) FROM changes('t', since := 1)"), "10,10;");
  EXPECT_EQ(read("CALL verify()"), "t,300010,storage;");
}

TEST_F(Writes, AKeyThatIsNotCheckedAllowsRepeats) {
  store().append_table("t", pairs("(1, 'a'), (1, 'b')"), {.pk = {"k"}, .fail_on_conflict = false});
  EXPECT_EQ(read("FROM t WHERE k = 1"), "1,a;1,b;");
  EXPECT_THROW(store().merge_table("t", pairs("(1, 'a')"), {.pk = {"k"}}), ConflictError);
}

TEST_F(Writes, MergeStoresTheDifferenceAndADeltaNetsIt) {
  const WriteOptions keyed{.pk = {"k"}};
  EXPECT_THROW(store().merge_table("s.t", pairs("(1, 'a'), (1, 'a')"), keyed), ConflictError);
  store().merge_table("s.t", pairs("(1, 'a'), (2, 'b'), (3, 'c')"), keyed);
  EXPECT_FALSE(store().merge_table("s.t", pairs("(3, 'c'), (2, 'b'), (1, 'a')"), keyed));
  EXPECT_THROW(store().merge_table("s.t", pairs("(1, 'a'), (1, 'a')"), keyed), ConflictError);
  store().merge_table("s.t", pairs("(1, 'x'), (2, 'y')"), keyed);
  store().merge_table("s.t", pairs("(1, 'a'), (2, 'y'), (4, 'd')"), keyed);

  const Delta delta = store().read_delta("s.t", 1);
  EXPECT_EQ(text_of(delta.zset), "2,b,-1;2,y,1;3,c,-1;4,d,1;");
  EXPECT_EQ(text_of(delta.upserts), "2,y;4,d;");
  EXPECT_EQ(text_of(delta.deletes), "3;");
  EXPECT_FALSE(delta.is_full);
  EXPECT_EQ(delta.version, 3);
}

TEST_F(Writes, ADeltaFromBeforeTheRetainedHistoryIsFull) {
  for (const char* row : {"(1, 'a')", "(2, 'b')", "(3, 'c')"}) {
    store().write_table("t", pairs(row), {.retention = {.versions = 1}});
  }
  EXPECT_FALSE(store().read_delta("t", 2).is_full);
  EXPECT_TRUE(store().read_delta("t", 1).is_full);
  EXPECT_EQ(text_of(store().read_delta("t", 1).zset), "3,c,1;");
  EXPECT_THROW(store().read_delta("t", 4), QueryError);
}

TEST_F(Writes, AZSetAddsAndRetractsCopies) {
  store().apply_zset("t", rows("FROM (VALUES (3, 'a'), (1, 'b'), (-1, 'b')) r(_weight, v)"));
  store().apply_zset("t", rows("SELECT 'a' AS v, -1 AS _weight"));
  EXPECT_THROW(store().apply_zset("t", rows("SELECT 'b' AS v, -1 AS _weight")), ConflictError);
  EXPECT_THROW(store().apply_zset("t", rows("SELECT 'a' AS v")), InputError);
  EXPECT_THROW(store().apply_zset("t", rows("SELECT 'a' AS v, NULL::INTEGER AS _weight")), InputError);
  EXPECT_EQ(read("FROM t"), "a;a;");
}

TEST_F(Writes, NewAndWiderColumnsExtendTheTable) {
  store().append_table("t", pairs("(1, 1)"), {.pk = {"k"}});
  store().append_table("t", rows("SELECT 2.5::DOUBLE AS V, 'x' AS note, 2::TINYINT AS k"));
  EXPECT_EQ(store().read_table("t").types(), (std::vector<std::string>{"INTEGER", "DOUBLE", "VARCHAR"}));
  EXPECT_FALSE(store().append_table("t", rows("SELECT 1 AS k, 1 AS v, NULL::VARCHAR AS note")));
  EXPECT_THROW(store().append_table("t", pairs("(3, 1)")), InputError);
  EXPECT_THROW(store().append_table("t", rows("SELECT 3 AS k, 1::BIGINT AS v, '' AS note")), InputError);
  EXPECT_EQ(read("SELECT k, v, note IS NULL FROM t"), "1,1.0,true;2,2.5,false;");
}

TEST_F(Writes, RowsMeetTheTablesConstraints) {
  store().sql("CREATE TABLE t (k INTEGER NOT NULL, v INTEGER CHECK (abs(v) < 5)) WITH (append_only = true)");
  store().append_table("t", pairs("(1, 1)"));
  EXPECT_THROW(store().append_table("t", pairs("(NULL::INTEGER, 1)")), ConflictError);
  EXPECT_THROW(store().append_table("t", pairs("(2, -7)")), ConflictError);
  EXPECT_THROW(store().write_table("t", pairs("(2, 2)")), ConflictError);
  EXPECT_EQ(store().version(), 2);
}

}  // namespace
}  // namespace deltaic
