// Fails each call that changes the disk, and cuts the power there. TORTURE_POINTS is how many calls of each
// scenario are tried.
#include "sweep.hpp"

#include <gtest/gtest.h>

#include <numeric>

namespace deltaic::torture {
namespace {

using Call = SimulatedDisk::Call;

const std::string kBulkInsert = Shop::add_orders(400, 270);
const std::string kSmallChange = "UPDATE orders SET amount = 0 WHERE id = 5";

const Scenario kCreation{"creation", {"CREATE TABLE shops AS SELECT 1 AS shop, 1 AS region"}, "", "", true};
const Scenario kCommit{"commit", {"UPDATE shops SET region = 9 WHERE shop = 1", kBulkInsert}};
const Scenario kBackgroundMerge{"background_merge", {kSmallChange}};
const Scenario kRefresh{"refresh", {"REFRESH placed"}, kBulkInsert};
const Scenario kFirstBuild{"first_build",
                           {"CREATE MATERIALIZED VIEW notes AS SELECT DISTINCT note FROM orders"}};
const Scenario kCompaction{"compaction", {"CALL compact()"}, "DELETE FROM orders WHERE id % 50 = 3"};
const Scenario kSinks{"source_and_sinks", {"REFRESH"}, kSmallChange};
const Scenario kRecoveryOfCommit{"recovery_of_commit", {kCommit.steps[1]}, "", "/data"};
const Scenario kRecoveryOfSink{"recovery_of_sink", kSinks.steps, kSinks.set_up, "revenue.csv"};

const Shop& shop() {
  static const Shop instance;
  return instance;
}

/// The short form takes syncs as often as all other calls.
std::vector<std::size_t> choose_points(const std::vector<Call>& calls, std::mt19937_64& random) {
  std::vector<std::size_t> points(calls.size());
  std::iota(points.begin(), points.end(), 0);
  const std::size_t wanted = knob("POINTS", 2);
  if (wanted >= points.size()) return points;
  std::ranges::shuffle(points, random);
  const auto others =
      std::ranges::partition(points, [&](std::size_t i) { return calls[i].kind == Call::Kind::kSync; });
  const auto syncs = std::min<std::size_t>(wanted / 2, points.size() - others.size());
  points.erase(points.begin() + static_cast<std::ptrdiff_t>(syncs),
               points.end() - static_cast<std::ptrdiff_t>(wanted - syncs));
  return points;
}

class FaultSweep : public testing::TestWithParam<Scenario> {};

TEST_P(FaultSweep, LosesNothing) {
  auto random = seeded_random();
  Sweep sweep(shop(), GetParam(), random);
  const auto points = choose_points(sweep.calls(), random);
  std::size_t failures = 0;
  for (const std::size_t call : points) {
    for (const Luck luck : {Luck::kAllLost, Luck::kAllKept, Luck::kNamesKept, Luck::kMixed})
      EXPECT_NO_THROW(sweep.cut_power(call + 1, luck));
    const Call::Kind kind = sweep.calls()[call].kind;
    for (const auto fault : {Faults::Kind::kOnce, Faults::Kind::kForGood, Faults::Kind::kFullDisk}) {
      if (fault == Faults::Kind::kFullDisk && (kind == Call::Kind::kSync || kind == Call::Kind::kRemove))
        continue;
      EXPECT_NO_THROW(sweep.fail({call, fault}));
      ++failures;
    }
  }
  std::cout << GetParam().name << ": " << points.size() << " of " << sweep.calls().size() << " calls, "
            << failures << " failures, " << sweep.cuts_checked() << " power cuts" << std::endl;
}

INSTANTIATE_TEST_SUITE_P(, FaultSweep,
                         testing::Values(kCreation, kCommit, kBackgroundMerge, kRefresh, kFirstBuild,
                                         kCompaction, kSinks, kRecoveryOfCommit, kRecoveryOfSink),
                         [](const auto& info) { return info.param.name; });

std::vector<std::size_t> syncs_of(const Sweep& sweep, const std::string& ending) {
  std::vector<std::size_t> syncs;
  for (std::size_t i = 0; i < sweep.calls().size(); ++i) {
    if (sweep.calls()[i].kind == Call::Kind::kSync && sweep.calls()[i].path.ends_with(ending))
      syncs.push_back(i);
  }
  return syncs;
}

TEST(FailedSync, ACommitThatNeverShowedDoesNotComeBackWithoutItsFiles) {
  auto random = seeded_random();
  Sweep sweep(shop(), {"commit", {kBulkInsert}}, random);
  for (const std::size_t call : syncs_of(sweep, "-wal")) {
    EXPECT_NO_THROW(sweep.fail({call, Faults::Kind::kForGood}, true));
    EXPECT_NO_THROW(sweep.fail({call, Faults::Kind::kForGood}));
  }
}

struct Removal {
  const Scenario& scenario;
  const char* name;
  const char* ending;
};

class RemovedSync : public testing::TestWithParam<Removal> {};

TEST_P(RemovedSync, IsCaught) {
  auto random = seeded_random();
  Sweep sweep(shop(), GetParam().scenario, random,
              {.skips_sync = [](const std::string& path) { return path.ends_with(GetParam().ending); }});
  const auto cut_everywhere = [&] {
    for (std::size_t calls = sweep.calls().size(); calls > 0; --calls) {
      for (const Luck luck : {Luck::kAllLost, Luck::kNamesKept}) sweep.cut_power(calls, luck);
    }
  };
  EXPECT_THROW(cut_everywhere(), std::logic_error);
}

INSTANTIATE_TEST_SUITE_P(
    , RemovedSync,
    testing::Values(Removal{kCommit, "rows", ".cols"}, Removal{kFirstBuild, "run", ".run"},
                    Removal{kCommit, "data_folder", "/data"}, Removal{kCommit, "log", "-wal"},
                    Removal{kCommit, "catalog", "catalog.db"}, Removal{kCommit, "store_folder", "/shop"},
                    Removal{kCreation, "parent_folder", "stores"}, Removal{kSinks, "sink", ".csv"},
                    Removal{kSinks, "sink_folder", "out"}),
    [](const auto& info) { return info.param.name; });

TEST(Backup, IsWholeOrNoStoreAtAll) {
  auto random = seeded_random();
  const std::filesystem::path copy = shop().root() / "copy";
  SimulatedDisk disk(shop().root(), shop().files());
  Store store = shop().open();
  const Digests expected = digests(store);
  store.backup(copy);
  const std::size_t returned = disk.calls();
  store.close();
  disk.stop();
  const auto is_whole = [&] {
    std::optional<Store> opened;
    try {
      opened = Store::open(copy, {.read_only = true});
    } catch (const StoreError&) {
      return false;
    }
    opened->sql("CALL verify()");
    EXPECT_EQ(digests(*opened), expected);
    return true;
  };
  write_tree(shop().root(), disk.after_power_cut(returned, Luck::kAllLost, random));
  EXPECT_TRUE(is_whole());
  const auto points = choose_points(disk.log(), random);
  for (const std::size_t call : points) {
    write_tree(shop().root(), disk.after_power_cut(call + 1, Luck::kMixed, random));
    EXPECT_TRUE(is_whole() || call + 1 < returned) << call;
    SimulatedDisk failing(shop().root(), shop().files(), {call});
    bool has_returned = true;
    try {
      shop().open().backup(copy);
    } catch (const StoreError&) {
      has_returned = false;
    }
    failing.stop();
    EXPECT_TRUE(is_whole() || !has_returned) << call;
  }
  std::cout << "backup: " << points.size() << " of " << disk.log().size() << " calls" << std::endl;
}

}  // namespace
}  // namespace deltaic::torture
