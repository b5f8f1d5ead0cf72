// Damages one file of a store at a time. TORTURE_FLIPS is how many bits are flipped.
#include <gtest/gtest.h>

#include "shop.hpp"

namespace deltaic::torture {
namespace {

constexpr std::array kRelations{"shops",
                                "orders",
                                "clicks",
                                "placed",
                                "revenue",
                                "minutes",
                                "changes('orders')",
                                "changes('revenue')",
                                "orders AT (VERSION => 4)",
                                "orders WHERE id = 123"};
constexpr const char* kNextWrite =
    "UPDATE orders SET amount = 1 WHERE id % 100 = 2; UPDATE shops SET region = 5 WHERE shop = 2; REFRESH";

class Damage : public testing::Test {
 protected:
  Damage() {
    SimulatedDisk disk(shop_.root(), shop_.files());
    Store store = shop_.open();
    store.sql(
        "UPDATE orders SET amount = 0 WHERE id = 5; REFRESH; DELETE FROM shops WHERE shop = 6; REFRESH");
    crashed_ = disk.after_power_cut(disk.calls(), Luck::kAllKept, random_);
    for (const char* relation : kRelations) expected_[relation] = digest(store, relation);
    store.close();
    closed_ = read_tree(shop_.root());
    store = shop_.open();
    store.sql(kNextWrite);
    Shop::check_views(store);
    after_next_write_ = digests(store);
    store.close();

    // A writer removes what no commit names, such as the output of a merge that was running.
    write_tree(shop_.root(), crashed_);
    store = shop_.open();
    store.sql("BEGIN; CREATE TABLE unused (n INT); ROLLBACK");
    recovered_ = read_tree(shop_.root());
  }

  static std::vector<std::string> files_in(const Tree& tree) {
    std::vector<std::string> files;
    for (const auto& [path, bytes] : tree) {
      if (path.starts_with(Shop::kStore) && bytes && !bytes->empty()) files.push_back(path);
    }
    return files;
  }

  /// Either everything is as it was, or errors name the file and `verify()` is among them.
  void check(const Tree& tree, bool is_crashed, const std::string& file, const std::string& what) try {
    write_tree(shop_.root(), tree);
    name_ = std::filesystem::path(file).filename();
    if (name_.starts_with("catalog.db")) name_ = "catalog.db";
    const std::string outcome = use_store();
    const bool is_in_use = file.find("/data/") != std::string::npos && closed_.contains(file) &&
                           (!is_crashed || recovered_.contains(file));
    require(outcome != "harmless" || !is_in_use, "verify() found nothing");
    ++outcomes_[outcome];
  } catch (const std::exception& error) {
    ADD_FAILURE() << what << " " << file << ": " << error.what();
  }

  void TearDown() override {
    for (const auto& [outcome, count] : outcomes_) std::cout << count << " " << outcome << "; ";
    std::cout << std::endl;
  }

  std::mt19937_64 random_ = seeded_random();
  Tree closed_;
  /// With a log that holds commits.
  Tree crashed_;

 private:
  std::optional<std::string> error_of(const std::function<void()>& work) const {
    try {
      work();
      return std::nullopt;
    } catch (const StoreError& error) {
      const std::string message = error.what();
      require(message.find(name_) != std::string::npos, "the error does not name the file: " + message);
      return message;
    }
  }

  std::string use_store() const {
    std::optional<Store> store;
    if (error_of([&] { store = shop_.open(); })) return "refused at opening";
    bool has_failed = false;
    for (const char* relation : kRelations) {
      const auto read = [&] {
        require(digest(*store, relation) == expected_.at(relation), std::string("wrong rows in ") + relation);
      };
      has_failed |= error_of(read).has_value();
    }
    const auto found = error_of([&] { store->sql("CALL verify()"); });
    require(found || !has_failed, "verify() missed what a query found");
    constexpr std::string_view kRemedy = "mend it with ";
    const std::size_t remedy = found ? found->find(kRemedy) : std::string::npos;
    if (found && remedy == std::string::npos) return "found by verify()";

    const auto go_on = [&] {
      if (found) store->sql(found->substr(remedy + kRemedy.size()) + "; CALL verify()");
      store->sql(kNextWrite);
      require(digests(*store) == after_next_write_, "wrong rows after the next write");
    };
    if (const auto error = error_of(go_on)) {
      require(name_ == "catalog.db", "it was not mended: " + *error);
      return "refused at writing";
    }
    return found ? "found and mended" : "harmless";
  }

  Shop shop_;
  Tree recovered_;
  Digests expected_;
  Digests after_next_write_;
  std::string name_;
  std::map<std::string, int> outcomes_;
};

TEST_F(Damage, AFlippedBitGivesNoWrongRow) {
  for (std::uint64_t flip = 0; flip < knob("FLIPS", 24); ++flip) {
    Tree tree = flip % 4 == 3 ? crashed_ : closed_;
    const std::vector<std::string> files = files_in(tree);
    std::string file = files[random_() % files.size()];
    if (flip % 2 == 1) file = Shop::kStore + std::string(flip % 4 == 3 ? "/catalog.db-wal" : "/catalog.db");
    std::string& bytes = *tree.at(file);
    std::size_t at = random_() % bytes.size();
    // SQLite's pages start with their structure, and most of the rest is records or nothing.
    if (flip % 8 == 1) at = at / 4096 % 16 * 4096 + random_() % 32;
    const auto bit = random_() % 8;
    bytes[at] = static_cast<char>(bytes[at] ^ (1 << bit));
    check(tree, flip % 4 == 3, file, "bit " + std::to_string(bit) + " of byte " + std::to_string(at) + " of");
  }
}

TEST_F(Damage, ACutOrMissingFileGivesNoWrongRow) {
  for (const std::string& file : files_in(crashed_)) {
    Tree tree = crashed_;
    tree[file]->resize(random_() % tree[file]->size());
    check(tree, true, file, "cut to " + std::to_string(tree[file]->size()) + " bytes:");
    tree.erase(file);
    check(tree, true, file, "missing");
  }
}

}  // namespace
}  // namespace deltaic::torture
