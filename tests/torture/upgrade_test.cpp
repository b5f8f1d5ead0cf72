// Cuts short the upgrade of a store that format 1 wrote. TORTURE_POINTS is how many of its calls are tried.
#include <gtest/gtest.h>

#include "shop.hpp"

namespace deltaic::torture {
namespace {

/// Writes nothing of its own, so the upgrade is its only commit.
constexpr const char* kFirstWrite = "DROP MATERIALIZED VIEW IF EXISTS absent";

class Upgrade : public testing::Test {
 protected:
  Upgrade() {
    std::filesystem::create_directory(root_);
    const std::string unpack = "tar -xJf '" KEPT_STORES "/format-1.tar.xz' -C '" + root_.string() + "' store";
    require(std::system(unpack.c_str()) == 0, "cannot " + unpack);  // NOLINT(cert-env33-c)
    start_ = read_tree(root_);
    expected_ = contents();
  }

  Store open(const OpenOptions& options = {}) const { return Store::open(root_ / "store", options); }

  Digests contents() const {
    Store store = open({.read_only = true});
    Digests all = digests(store);
    for (const char* past : {"changes('orders')", "orders AT (VERSION => 6)"})
      all[past] = digest(store, past);
    return all;
  }

  bool has_format_1_files() const {
    const Tree now = read_tree(root_);
    return std::ranges::all_of(start_, [&](const auto& file) {
      return file.first.find("/data/") == std::string::npos ||
             (now.contains(file.first) && now.at(file.first) == file.second);
    });
  }

  /// Whichever format it is in, it has all its rows and can go on.
  void check_whole() const {
    EXPECT_EQ(contents(), expected_);
    open().sql(std::string(kFirstWrite) + "; CALL verify()");
    EXPECT_EQ(contents(), expected_);
    EXPECT_FALSE(has_format_1_files());
  }

  Scratch scratch_;
  std::filesystem::path root_ = scratch_.folder / "disk";
  std::mt19937_64 random_ = seeded_random();
  Tree start_;
  Digests expected_;
};

TEST_F(Upgrade, APowerCutOrAFullDiskLosesNothing) {
  SimulatedDisk clean(root_, start_);
  open().sql(kFirstWrite);
  clean.stop();
  const std::size_t calls = clean.calls();
  const std::size_t stride = std::max<std::size_t>(1, calls / (4 * knob("POINTS", 2)));
  std::size_t refused = 0;
  for (std::size_t call = random_() % stride; call < calls; call += stride) {
    SCOPED_TRACE("call " + std::to_string(call));
    for (const Luck luck : {Luck::kAllLost, Luck::kAllKept, Luck::kMixed}) {
      write_tree(root_, clean.after_power_cut(call + 1, luck, random_));
      check_whole();
    }
    SimulatedDisk full(root_, start_, {call, Faults::Kind::kFullDisk});
    try {
      open().sql(kFirstWrite);
    } catch (const StoreError&) {
      ++refused;
      EXPECT_TRUE(has_format_1_files());
    }
    full.stop();
    check_whole();
  }
  EXPECT_GT(refused, 0);
}

TEST_F(Upgrade, AFlippedBitIsNotCopied) {
  for (std::uint64_t flip = 0; flip < knob("FLIPS", 24) / 6; ++flip) {
    Tree tree = start_;
    std::string& bytes = *tree.at("store/data/3.parquet");
    char& byte = bytes[random_() % bytes.size()];
    byte = static_cast<char>(byte ^ (1 << random_() % 8));
    write_tree(root_, tree);
    EXPECT_THROW(open().sql(kFirstWrite), StoreError);
    tree = read_tree(root_);
    tree["store/data/3.parquet"] = start_.at("store/data/3.parquet");
    write_tree(root_, tree);
    EXPECT_TRUE(has_format_1_files());
    check_whole();
  }
}

}  // namespace
}  // namespace deltaic::torture
