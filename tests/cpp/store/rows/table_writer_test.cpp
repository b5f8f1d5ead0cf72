#include "store/rows/table_writer.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>

#include "deltaic/error.hpp"
#include "store/catalog/storage.hpp"
#include "store/rows/table_scan.hpp"
#include "store/upkeep/committer.hpp"
#include "store/upkeep/verification.hpp"

namespace deltaic::store {
namespace {

using Mode = TableWriter::Mode;
using ZSet = std::map<std::int64_t, Weight>;

void add_to(ZSet& sum, const ZSet& change, Weight sign = 1) {
  for (const auto& [row, weight] : change) sum[row] += sign * weight;
  std::erase_if(sum, [](const auto& entry) { return entry.second == 0; });
}

/// A table of one BIGINT column, in an open transaction.
class WrittenTable : public testing::Test {
 protected:
  WriteCounts write(Mode mode, const ZSet& rows) {
    TableWriter writer(*transaction_, id_, mode, false);
    for (auto row = rows.begin(); row != rows.end();) {
      duckdb::DataChunk chunk;
      chunk.data.emplace_back(duckdb::LogicalType::BIGINT);
      std::vector<Weight> weights;
      for (; row != rows.end() && weights.size() < kBatchRows; ++row) {
        chunk.data[0].Append(duckdb::Value::BIGINT(row->first));
        weights.push_back(row->second);
      }
      writer.apply(0, {chunk, weights.data()});
    }
    return writer.finish();
  }

  ZSet changes_since(const Position& since) {
    ZSet sum;
    std::mutex mutex;
    scan_changes(*transaction_, table(), since, all_columns(*table()),
                 [&](Worker /*worker*/, const Batch& batch) {
                   const std::lock_guard lock(mutex);
                   for (std::size_t i = 0; i < batch.size(); ++i)
                     sum[batch.rows.GetValue(0, i).GetValue<std::int64_t>()] += batch.weights[i];
                 });
    add_to(sum, {});
    return sum;
  }

  void commit() {
    storage_.journal().await(committer_.stage(*transaction_));
    transaction_ = std::make_unique<Transaction>(storage_, client_);
  }

  /// Commits, and puts the running merges in place.
  void settle() {
    storage_.journal().await(committer_.stage(*transaction_));
    committer_.settle(client_);
    transaction_ = std::make_unique<Transaction>(storage_, client_);
  }

  ObjectPtr table() const { return transaction_->get(id_); }
  void verify() const { verify_object(*transaction_, *table()); }

 private:
  ScratchFolder folder_;
  duckdb::DuckDB duckdb_;
  Storage storage_{folder_.folder(), *duckdb_.instance};
  Committer committer_{storage_};
  Client client_;
  std::unique_ptr<Transaction> transaction_ = std::make_unique<Transaction>(storage_, client_);
  ObjectId id_ =
      transaction_->create({.name = {.name = "t"}, .columns = {{"v", duckdb::LogicalType::BIGINT}}});
};

TEST_F(WrittenTable, RetractingMoreCopiesThanThereAreIsAConflict) {
  write(Mode::kInsert, {{1, 2}});
  EXPECT_THROW(write(Mode::kChange, {{1, -3}}), ConflictError);
  EXPECT_THROW(write(Mode::kChange, {{2, -1}}), ConflictError);
  EXPECT_EQ(changes_since({}), (ZSet{{1, 2}}));
}

TEST_F(WrittenTable, ReplacingStoresOnlyTheDifference) {
  write(Mode::kInsert, {{1, 3}, {2, 1}});
  const WriteCounts counts = write(Mode::kReplace, {{1, 1}, {2, 1}, {3, 5000}});
  EXPECT_EQ(counts.inserted, 5000);
  EXPECT_EQ(counts.deleted, 2);
  const Position position = table()->contents.position;
  EXPECT_FALSE(write(Mode::kReplace, {{1, 1}, {2, 1}, {3, 5000}}).changed());
  EXPECT_EQ(table()->contents.position, position);
}

TEST_F(WrittenTable, KeepsALocatorOnlyWhileItsRowsAreMany) {
  write(Mode::kInsert, {{1, 10}, {2, 1}});
  write(Mode::kChange, {{1, -1}});
  EXPECT_TRUE(table()->contents.indexes.empty());
  write(Mode::kChange, {{1, -1}, {3, 3000}, {4, 3000}});
  EXPECT_EQ(table()->contents.indexes.size(), 1);
  write(Mode::kChange, {{3, -3000}, {4, -3000}});
  commit();
  write(Mode::kChange, {{2, -1}});
  EXPECT_TRUE(table()->contents.indexes.empty());
  EXPECT_EQ(changes_since({}), (ZSet{{1, 8}}));
  verify();
}

TEST_F(WrittenTable, RowsDeletedDuringAFoldStayDeleted) {
  constexpr std::int64_t kRows = 1000;
  constexpr std::int64_t kCommits = 64;
  ZSet rows;
  for (std::int64_t i = 0; i < kCommits; ++i) {
    write(Mode::kInsert, {{i, kRows}});
    add_to(rows, {{i, kRows}});
    commit();
  }
  ASSERT_EQ(table()->contents.segments.size(), kCommits);
  const Position position = table()->contents.position;
  const ZSet deletes{{0, -1}, {9, 1 - kRows}, {kCommits - 1, -7}};
  write(Mode::kChange, deletes);
  add_to(rows, deletes);
  settle();
  EXPECT_EQ(table()->contents.segments.size(), 1);
  EXPECT_EQ(changes_since({}), rows);
  EXPECT_EQ(changes_since(position), deletes);
  verify();
}

/// The parameter is how many values the rows can have, which keeps them few, or not, or in between.
class TableOfValues : public WrittenTable, public testing::WithParamInterface<unsigned> {};

INSTANTIATE_TEST_SUITE_P(, TableOfValues, testing::Values(20, 1500, 3000, 4000));

TEST_P(TableOfValues, ChangesSinceAnyPositionLeadToTheCurrentRows) {
  constexpr unsigned kSeed = 5;
  SCOPED_TRACE(testing::Message() << "seed " << kSeed);
  std::mt19937 random(kSeed);
  ZSet rows;
  std::vector<std::pair<Position, ZSet>> past{{}};
  for (int step = 0; step < 70; ++step) {
    ZSet change;
    for (std::size_t count = step % 17 == 3 ? 6000 : 1 + random() % 9; count > 0; --count) {
      const auto row = static_cast<std::int64_t>(random() % GetParam());
      change[row] =
          rows.contains(row) && random() % 3 > 0 ? -rows[row] : static_cast<Weight>(1 + random() % 3);
    }
    write(Mode::kChange, change);
    add_to(rows, change);
    if (random() % 3 == 0) commit();

    auto [position, then] = past[random() % past.size()];
    add_to(then, changes_since(position));
    ASSERT_EQ(then, rows) << "step " << step;
    ASSERT_EQ(changes_since({}), rows) << "step " << step;
    past.emplace_back(table()->contents.position, rows);
  }
  verify();
}

}  // namespace
}  // namespace deltaic::store
