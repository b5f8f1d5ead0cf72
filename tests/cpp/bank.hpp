// Sixteen connections on one store: transfers between accounts, auditors, changes of definitions and a
// follower.
#pragma once

#include <array>
#include <atomic>
#include <fstream>
#include <future>
#include <random>

#include "deltaic/deltaic.hpp"

namespace deltaic {

/// Whatever breaks a promise is thrown.
class Bank {
 public:
  static constexpr std::int64_t kTellers = 8;
  /// The number of each teller's last transfer that has returned.
  using Receipts = std::array<std::atomic<std::int64_t>, kTellers>;

  Bank(std::filesystem::path folder, Receipts& receipts) : folder_(std::move(folder)), receipts_(receipts) {}

  Store open() const { return Store::open(folder_ / "store"); }

  void create() const {
    std::ofstream(folder_ / "visits.csv") << "n\n";
    open().sql(R"(
      CREATE TABLE accounts (id BIGINT PRIMARY KEY, balance BIGINT) WITH (retain_n = 3);
      INSERT INTO accounts SELECT i, 100 FROM range(20) t(i);
      CREATE TABLE transfers (teller BIGINT, n BIGINT, PRIMARY KEY (teller, n));
      CREATE MATERIALIZED VIEW total WITH (refresh = 'on_commit', p = 1) AS SELECT sum(balance) AS money FROM accounts;
      CREATE MATERIALIZED VIEW done WITH (p = 1) AS SELECT teller, count(*) AS n FROM transfers GROUP BY teller;
      CREATE SOURCE visits (n BIGINT) FROM ')" +
               (folder_ / "visits.csv").string() + "'");
  }

  /// Each teller makes so many more transfers.
  void work(std::int64_t transfers) const {
    Store store = open();
    // ThreadSanitizer cannot see how DuckDB's own threads take turns.
    store.sql("SET threads = 1");
    std::atomic<bool> is_done = false;
    const auto start = [&](auto job) {
      return std::async(std::launch::async, [job, own = store.connect()]() mutable { job(own); });
    };
    std::vector<std::future<void>> others;
    others.push_back(start([&](Store& own) { own.follow({.should_stop = [&] { return is_done.load(); }}); }));
    for (int i = 0; i < 7; ++i) {
      others.push_back(start([&, i](Store& own) {
        for (; !is_done; std::this_thread::sleep_for(std::chrono::milliseconds(5)))
          i == 0 ? redefine(own) : audit(own);
      }));
    }
    std::vector<std::future<void>> tellers;
    for (std::int64_t teller = 0; teller < kTellers; ++teller)
      tellers.push_back(start([&, teller](Store& own) { serve(own, teller, transfers); }));
    for (const auto& teller : tellers) teller.wait();
    is_done = true;
    for (auto& teller : tellers) teller.get();
    for (auto& other : others) other.get();
  }

  /// In one transaction: no money is made or lost, and no transfer that has returned is missing.
  void audit(Store& store) const {
    std::int64_t returned = 0;
    for (const auto& receipt : receipts_) returned += receipt;
    store.transaction([&] {
      const std::int64_t stored = number(store, "SELECT count(*) FROM transfers");
      expect(number(store, "SELECT sum(balance) FROM accounts") == 2000, "the accounts do not add up");
      expect(number(store, "SELECT money FROM total") == 2000, "the view does not add up");
      expect(stored >= returned, "a transfer that returned is missing");
      expect(
          number(store, "SELECT sum(n) FROM (SELECT max(n) AS n FROM transfers GROUP BY teller)") == stored,
          "a teller's transfers have a gap, or the transaction saw a later commit");
    });
  }

 private:
  static void expect(bool holds, const char* otherwise) {
    if (!holds) throw std::logic_error(otherwise);
  }
  static std::int64_t number(Store& store, const std::string& query) {
    return std::get<std::int64_t>(store.sql("SELECT coalesce((" + query + "), 0)::BIGINT").fetchall()[0][0]);
  }

  /// Half of the tellers use one statement after another, which can share their syncs.
  void serve(Store& store, std::int64_t teller, std::int64_t transfers) const {
    std::mt19937 random(teller);
    const std::int64_t last =
        number(store, "SELECT max(n) FROM transfers WHERE teller = " + std::to_string(teller));
    expect(last >= receipts_.at(teller), "a transfer that returned is missing");
    for (std::int64_t n = last + 1; n <= last + transfers; ++n) {
      const std::int64_t from = std::uniform_int_distribution(0, 9)(random);
      const std::int64_t to = std::uniform_int_distribution(10, 19)(random);
      const auto log = [&] { store.sql("INSERT INTO transfers VALUES (?, ?)", {.params = {teller, n}}); };
      if (teller % 2 == 0) {
        store.sql("UPDATE accounts SET balance = balance + if(id = $1, -3, 3) WHERE id IN ($1, $2)",
                  {.params = {from, to}});
        log();
      } else {
        store.transaction([&] {
          store.sql("UPDATE accounts SET balance = balance - 5 WHERE id = ?", {.params = {from}});
          store.sql("UPDATE accounts SET balance = balance + 5 WHERE id = ?", {.params = {to}});
          log();
        });
      }
      receipts_.at(teller) = n;
    }
  }

  void redefine(Store& store) const {
    std::ofstream(folder_ / "visits.csv", std::ios::app) << "1\n";
    store.sql(R"(CREATE OR REPLACE MATERIALIZED VIEW rich AS FROM accounts WHERE balance > 100;
                 CREATE OR REPLACE TABLE copied AS FROM rich;
                 DROP MATERIALIZED VIEW rich)");
  }

  std::filesystem::path folder_;
  Receipts& receipts_;
};

}  // namespace deltaic
