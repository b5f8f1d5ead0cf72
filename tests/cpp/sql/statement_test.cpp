#include "sql/statement.hpp"

#include <gtest/gtest.h>

#include "sql/session.hpp"

namespace deltaic::sql {
namespace {

template <class Kind>
Kind parse_one(const std::string& text) {
  const auto instance = start_instance();
  Session session(*instance);
  return std::get<Kind>(std::move(parse_script(session.user(), text).at(0)));
}

TEST(Script, SplitsOnlyAtSemicolonsOutsideQuotesAndComments) {
  EXPECT_EQ(split_script("-- a;\nSELECT ';', $x$;$x$ AS \";\" /* ; */ ;; SELECT (1*-1);--"),
            (std::vector<std::string>{"SELECT ';', $x$;$x$ AS \";\"", "SELECT (1*-1)"}));
}

TEST(Script, KeepsAViewsQueryAsItWasWritten) {
  const auto view = parse_one<CreateMaterializedView>(
      "create OR replace Materialized view s.\"a\"\"b\"(x,\"y z\")with(p=.5,ivm=false,retain_t=INTERVAL 2 "
      "SECOND,"
      "refresh=on_commit)AS SELECT  1, /* two */ 2 -- done");
  EXPECT_TRUE(view.or_replace);
  EXPECT_EQ(view.name, (store::Name{"s", "a\"b"}));
  EXPECT_EQ(view.column_aliases, (std::vector<std::string>{"x", "y z"}));
  EXPECT_EQ(view.kind, store::Kind(store::View{{.p = 0.5, .ivm = false, .on_commit = true},
                                               {.microseconds = 2'000'000}}));
  EXPECT_EQ(view.query, "SELECT  1, /* two */ 2");
}

TEST(Script, TellsAViewNamedFullFromTheKeyword) {
  EXPECT_FALSE(parse_one<Refresh>("REFRESH FULL").view);
  EXPECT_FALSE(parse_one<Refresh>("REFRESH \"full\"").full);
}

TEST(Script, ReadsTextThatStartsWithAByteOrderMark) {
  EXPECT_TRUE(parse_one<Refresh>("\xEF\xBB\xBFREFRESH v\xC2\xA0"
                                 "FULL\r\n")
                  .full);
  EXPECT_EQ(split_script("\xEF\xBB\xBFREFRESH;\r\n"), std::vector<std::string>{"REFRESH"});
}

}  // namespace
}  // namespace deltaic::sql
