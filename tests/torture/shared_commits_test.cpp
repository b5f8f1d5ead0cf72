// Faults and power cuts while several connections share each sync.
#include <gtest/gtest.h>

#include <thread>

#include <algorithm>
#include "shop.hpp"

namespace deltaic::torture {
namespace {

constexpr std::int64_t kLanes = 6;
constexpr std::int64_t kWritesInALane = 4;

/// Each lane is a connection that logs one number after another, until a write fails.
class Lanes {
 public:
  Lanes() {
    open().sql(R"(CREATE TABLE log (lane BIGINT, n BIGINT, PRIMARY KEY (lane, n)) WITH (retain_n = 2);
                  CREATE MATERIALIZED VIEW counts WITH (refresh = 'on_commit', p = 1) AS
                  SELECT lane, count(*) AS n FROM log GROUP BY lane)");
    start_ = read_tree(scratch_.folder);
  }

  void run(Faults faults) {
    // A slow sync lets the next commits gather.
    faults.skips_sync = [](const std::string&) {
      std::this_thread::sleep_for(std::chrono::milliseconds(3));
      return false;
    };
    disk = std::make_unique<SimulatedDisk>(scratch_.folder, start_, faults);
    returns_.assign(kLanes, {});
    try {
      Store store = open();
      std::vector<std::jthread> threads;
      for (std::int64_t lane = 0; lane < kLanes; ++lane)
        threads.emplace_back([this, lane, own = store.connect()]() mutable { write(own, lane); });
    } catch (const StoreError&) {  // NOLINT(bugprone-empty-catch): the fault may come as early as that.
    }
    disk->stop();
  }

  std::size_t writes_returned() const {
    std::size_t writes = 0;
    for (const auto& lane : returns_) writes += lane.size();
    return writes;
  }

  /// Each lane has the writes that had returned by then, and at most one more than ever did.
  void check_power_cut(std::size_t calls, Luck luck, std::mt19937_64& random) const {
    write_tree(scratch_.folder, disk->after_power_cut(calls, luck, random));
    Store store = open();
    for (std::int64_t lane = 0; lane < kLanes; ++lane) {
      const std::string of_lane = " WHERE lane = " + std::to_string(lane);
      const std::int64_t rows = number(store, "SELECT count(*) FROM log" + of_lane);
      EXPECT_GE(rows, std::ranges::upper_bound(returns_[lane], calls) - returns_[lane].begin()) << calls;
      EXPECT_LE(rows, std::ssize(returns_[lane]) + 1) << calls;
      EXPECT_EQ(number(store, "SELECT max(n) FROM log" + of_lane), rows) << calls;
      EXPECT_EQ(number(store, "SELECT n FROM counts" + of_lane), rows) << calls;
    }
    store.sql("INSERT INTO log VALUES (-1, 1); CALL verify()");
  }

  std::unique_ptr<SimulatedDisk> disk;

 private:
  Store open() const { return Store::open(scratch_.folder / "store"); }

  void write(Store& store, std::int64_t lane) try {
    for (std::int64_t n = 1; n <= kWritesInALane; ++n) {
      const auto insert = [&] { store.sql("INSERT INTO log VALUES (?, ?)", {.params = {lane, n}}); };
      insert();
      returns_[lane].push_back(disk->calls());
      // A write that fails harms none of those that are on their way.
      EXPECT_THROW(insert(), Error);
    }
  } catch (const StoreError&) {
    return;
  }

  Scratch scratch_;
  Tree start_;
  /// For each lane and write, how many calls had been made when it returned.
  std::vector<std::vector<std::size_t>> returns_;
};

TEST(SharedCommits, SurvivePowerCutsAndFaults) {
  auto random = seeded_random();
  Lanes lanes;
  lanes.run({});
  const std::size_t calls = lanes.disk->calls();
  const auto syncs = std::ranges::count_if(lanes.disk->log(), [](const SimulatedDisk::Call& call) {
    return call.kind == SimulatedDisk::Call::Kind::kSync && call.path.ends_with("-wal");
  });
  EXPECT_EQ(lanes.writes_returned(), kLanes * kWritesInALane);
  EXPECT_LT(syncs, kLanes * kWritesInALane);

  const std::size_t points = std::min<std::size_t>(calls, 4 * knob("POINTS", 2));
  const auto point = [&](std::size_t i) { return points == calls ? i : random() % calls; };
  for (std::size_t i = 0; i < points; ++i) {
    for (const Luck luck : {Luck::kAllLost, Luck::kMixed}) lanes.check_power_cut(point(i) + 1, luck, random);
  }
  for (std::size_t i = 0; i < points; ++i) {
    for (const auto kind : {Faults::Kind::kOnce, Faults::Kind::kForGood, Faults::Kind::kFullDisk}) {
      lanes.run({point(i), kind});
      for (const Luck luck : {Luck::kAllLost, Luck::kAllKept})
        lanes.check_power_cut(lanes.disk->calls(), luck, random);
    }
  }
  std::cout << "shared commits: " << points << " of " << calls << " calls" << std::endl;
}

}  // namespace
}  // namespace deltaic::torture
