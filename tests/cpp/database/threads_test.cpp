// Work that is large enough to spread over the cores. `make sanitize-threads` runs it under ThreadSanitizer.
#include <gtest/gtest.h>

#include <thread>

#include "bank.hpp"
#include "store/files/blob_folder.hpp"

namespace deltaic {
namespace {

constexpr std::array kThreadedQueries{
    "SELECT k, region FROM t LEFT JOIN d ON t.g = d.g AND v > region",
    "SELECT g, sum(v / 2) AS s, max(v) AS m, median(v) AS h, count(DISTINCT v) AS n FROM t GROUP BY g",
    "SELECT k, sum(v) OVER (PARTITION BY g ORDER BY k) AS s FROM t",
    "FROM t QUALIFY row_number() OVER (PARTITION BY g ORDER BY v, k) < 3",
};

TEST(Threads, LargeChangesGiveWhatTheQueriesDo) {
  Store store = Store::temporary();
  store.sql(R"(SET threads = 1; SET memory_limit = '64MB';
               CREATE TABLE t (k BIGINT PRIMARY KEY, g BIGINT, v BIGINT);
               INSERT INTO t SELECT i, i % 5000, hash(i) % 99 FROM range(20000) r(i);
               INSERT INTO t SELECT i, i % 5000, hash(i) % 99 FROM range(20000, 40000) r(i);
               CREATE TABLE d AS SELECT i AS g, i % 50 AS region FROM range(4000) r(i))");
  for (std::size_t i = 0; i < kThreadedQueries.size(); ++i)
    store.sql("CREATE MATERIALIZED VIEW v" + std::to_string(i) + " WITH (p = 1) AS " + kThreadedQueries[i]);
  store.sql("UPDATE t SET v = v + 1 WHERE k % 4 = 0; DELETE FROM d WHERE g % 9 = 0");
  for (const RefreshReport& report : store.refresh()) EXPECT_EQ(report.strategy, Strategy::kIncremental);
  for (std::size_t i = 0; i < kThreadedQueries.size(); ++i) {
    const auto hash_of = [&](const std::string& query) {
      return store.sql("SELECT sum(hash(r)) FROM (" + query + ") r").fetchall();
    };
    EXPECT_EQ(hash_of("FROM v" + std::to_string(i)), hash_of(kThreadedQueries[i])) << kThreadedQueries[i];
  }
}

TEST(Threads, SixteenConnectionsKeepTheBooks) {
  store::ScratchFolder scratch;
  Bank::Receipts receipts{};
  const Bank bank(scratch.folder(), receipts);
  bank.create();
  bank.work(25);
  Store store = bank.open();
  bank.audit(store);
  store.sql("REFRESH; CALL verify()");
  EXPECT_EQ(store.sql("SELECT sum(n)::BIGINT FROM done").fetchall()[0][0], Value(25 * Bank::kTellers));
  EXPECT_GT(store.read_table("visits").row_count(), 0);
}

TEST(Threads, ReadersAndInterruptsMeetAWriterThatMerges) {
  store::ScratchFolder scratch;
  Store writer = Store::open(scratch.folder());
  writer.sql("SET threads = 1; CREATE TABLE t (k BIGINT PRIMARY KEY, note VARCHAR)");
  std::atomic<bool> is_done = false;
  const std::jthread reading([&] {
    Store reader = Store::open(scratch.folder(), {.read_only = true});
    reader.sql("SET threads = 1");
    for (; !is_done; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
      EXPECT_EQ(reader.sql("SELECT count(note) % 40 FROM t").fetchall()[0][0], Value(std::int64_t{0}));
      EXPECT_GT(writer.version(), 0);
      writer.interrupt();
    }
  });
  for (std::int64_t rows = 0; rows < 1600;) {
    try {
      writer.sql("INSERT INTO t SELECT i, repeat('x', 2000) FROM range($1, $1 + 40) r(i)",
                 {.params = {rows}});
      rows += 40;
    } catch (const Interrupted&) {
      continue;
    }
  }
  is_done = true;
}

TEST(Threads, ViewsThatAreRefreshedTogetherShareTheirReads) {
  Store store = Store::temporary();
  store.sql(R"(CREATE TABLE shop AS SELECT i AS shop, i % 7 AS region FROM range(20000) r(i);
               CREATE TABLE sale AS SELECT i AS id, i % 20000 AS shop, 'note ' || i AS note FROM range(40000) r(i))");
  for (int view = 0; view < 6; ++view) {
    store.sql("CREATE MATERIALIZED VIEW v" + std::to_string(view) +
              " WITH (p = 1) AS SELECT region, max(note) FROM shop " + (view % 2 == 0 ? "LEFT" : "") +
              " JOIN sale USING (shop) WHERE region <> " + std::to_string(view) + " GROUP BY region");
  }
  for (const char* change :
       {"UPDATE sale SET note = 'z' || note WHERE id % 9 = 0", "DELETE FROM sale WHERE id % 5 = 1",
        "UPDATE shop SET region = 9 WHERE shop % 11 = 0; DELETE FROM sale WHERE id % 13 = 0"}) {
    store.sql(change);
    for (const RefreshReport& report : store.refresh()) EXPECT_EQ(report.strategy, Strategy::kIncremental);
  }
  EXPECT_NO_THROW(store.sql("CALL verify()"));
}

}  // namespace
}  // namespace deltaic
