// Kills a writer at random while other processes read. TORTURE_KILLS is how often.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <atomic>
#include <thread>

#include "../cpp/bank.hpp"
#include "shop.hpp"

namespace deltaic::torture {
namespace {

using std::chrono::microseconds;

constexpr int kKillsInARound = 5;
constexpr int kRoundsOnAStore = 10;
constexpr std::int64_t kAccounts = 280;

/// What the processes tell each other.
struct Board {
  std::atomic<std::int64_t> returned_batch;
  std::atomic<std::uint64_t> writer_steps;
  std::atomic<std::uint64_t> commits;
  std::atomic<std::uint64_t> versions_read;
};

/// A process that ends only by failing or by being killed.
class Child {
 public:
  explicit Child(const std::function<void()>& body) : id_(fork()) {
    require(id_ >= 0, "cannot fork");
    if (id_ > 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      body();
    } catch (const std::exception& error) {
      std::cerr << error.what() << std::endl;
    }
    _exit(1);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    kill(id_, SIGKILL);
    int status = 0;
    waitpid(id_, &status, 0);
    EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
        << "a process ended by itself, with status " << status;
  }

  bool is_running() const {
    siginfo_t ended{};
    return waitid(P_PID, id_, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid == 0;
  }

 private:
  pid_t id_;
};

/// Batch n adds events in minute n, and n to every account. The accounts are wide, so each batch replaces
/// files.
class Ledger {
 public:
  explicit Ledger(Board& board) : board_(board) {
    board.returned_batch = 0;
    open().sql(R"(
      CREATE TABLE events (batch BIGINT, size BIGINT, ts TIMESTAMP) WITH (append_only = true, event_time = 'ts');
      CREATE TABLE accounts (id BIGINT PRIMARY KEY, balance BIGINT, note VARCHAR) WITH (retain_n = 1);
      INSERT INTO accounts SELECT i, 0, repeat(md5(i::VARCHAR), 62) FROM range()" +
               std::to_string(kAccounts) + R"() t(i);
      CREATE MATERIALIZED VIEW batches WITH (p = 1) AS SELECT batch, count(*) = max(size) AS whole FROM events GROUP BY batch;
      CREATE MATERIALIZED VIEW total WITH (p = 1) AS SELECT sum(balance) AS total FROM accounts;
      CREATE CONTINUOUS TABLE minutes AS
        SELECT time_bucket(INTERVAL 1 MINUTE, ts) AS minute, max(batch) AS batch, count(*) AS n FROM events GROUP BY ALL;
      CREATE SINK log FROM minutes TO ')" +
               sink() + "'");
  }

  [[noreturn]] void write(std::mt19937_64 random) const {
    while (true) {
      Store store = open();
      std::int64_t batch = number(store, "SELECT max(batch) FROM events");
      require(batch >= board_.returned_batch, "a commit that returned is lost");
      ++board_.writer_steps;
      do {
        const std::string n = std::to_string(++batch);
        const std::string size = random() % 4 == 0 ? "5000" : "3";
        store.sql("BEGIN; INSERT INTO events SELECT " + n + ", " + size +
                  ", TIMESTAMP '2026-01-01' + to_minutes(" + n + ") FROM range(" + size +
                  "); UPDATE accounts SET balance = balance + " + n + "; COMMIT");
        board_.returned_batch = batch;
        ++board_.commits;
        ++board_.writer_steps;
        store.sql(random() % 8 == 0 ? "CALL compact()" : "REFRESH");
        ++board_.writer_steps;
      } while (random() % 3 != 0);
    }
  }

  [[noreturn]] void read(std::mt19937_64 random) const {
    while (true) {
      Store store = open({.read_only = true});
      do {
        const std::int64_t returned = board_.returned_batch;
        store.sql("BEGIN");
        // The writer meanwhile replaces the files of this version.
        std::this_thread::sleep_for(microseconds(random() % 300'000));
        check_version(store, returned);
        store.sql("COMMIT");
        ++board_.versions_read;
      } while (random() % 4 != 0);
    }
  }

  void check_all() const {
    Store store = open();
    check_version(store, board_.returned_batch);
    store.sql("REFRESH; CALL verify()");
    const std::string closed =
        "(SELECT batch, count(*) FROM events WHERE batch < (SELECT max(batch) FROM events) GROUP BY batch)";
    require(digest(store, "(SELECT batch, n FROM minutes)") == digest(store, closed),
            "the continuous table is wrong");
    require(digest(store, "read_ndjson('" + sink() + "', columns = {batch: BIGINT, n: BIGINT})") ==
                digest(store, closed),
            "the sink has lost or repeated lines");
  }

 private:
  Store open(const OpenOptions& options = {}) const {
    return Store::open(scratch_.folder / "store", options);
  }
  std::string sink() const { return scratch_.folder / "minutes.ndjson"; }

  static void check_version(Store& store, std::int64_t returned) {
    const auto total_after = [](std::int64_t batches) { return kAccounts * batches * (batches + 1) / 2; };
    const std::int64_t batches = number(
        store, "SELECT count(*) FROM (FROM events SELECT batch GROUP BY batch HAVING count(*) = max(size))");
    require(batches >= returned && batches == number(store, "SELECT max(batch) FROM events"),
            "a batch is lost or partial");
    require(number(store, "SELECT sum(balance) FROM accounts") == total_after(batches),
            "the tables are of different commits");
    require(number(store, "FROM total") == total_after(number(store, "SELECT count_if(whole) FROM batches")),
            "the views are of different refreshes");
  }

  Board& board_;
  Scratch scratch_;
};

TEST(KillLoop, LosesNothingAndShowsOnlyWholeVersions) {
  auto random = seeded_random();
  std::cout.flush();
  Board& board =
      *new (mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Board{};
  std::optional<Ledger> ledger;
  std::uint64_t kills = 0;
  // On a slow disk, the first few writers may all die before a commit.
  const auto wants_more = [&] { return kills < knob("KILLS", 15) || (board.commits == 0 && kills < 200); };
  for (int round = 0; wants_more() && !HasFailure(); ++round) {
    if (round % kRoundsOnAStore == 0) ledger.emplace(board);
    // Without readers, each writer has to recover SQLite's log.
    std::array<std::optional<Child>, 2> readers;
    for (auto& reader : readers) {
      if (round % 3 != 1) reader.emplace([&, seed = random()] { ledger->read(std::mt19937_64(seed)); });
    }
    for (int i = 0; i < kKillsInARound; ++i, ++kills) {
      // Counting steps keeps the kills in the midst of work on a machine of any speed.
      const std::uint64_t steps = board.writer_steps + random() % 5;
      const Child writer([&, seed = random()] { ledger->write(std::mt19937_64(seed)); });
      while (board.writer_steps < steps && writer.is_running())
        std::this_thread::sleep_for(microseconds(1000));
      std::this_thread::sleep_for(microseconds(random() % 40'000));
    }
    for (auto& reader : readers) reader.reset();
    ledger->check_all();
  }
  std::cout << kills << " kills, " << board.commits << " batches returned, " << board.versions_read
            << " versions read" << std::endl;
  EXPECT_GT(board.commits, 0);
}

TEST(Kill, SixteenConnectionsLoseNoCommitThatReturned) {
  auto random = seeded_random();
  void* shared =
      mmap(nullptr, sizeof(Bank::Receipts), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  auto& receipts = *new (shared) Bank::Receipts{};
  const Scratch scratch;
  const Bank bank(scratch.folder, receipts);
  bank.create();
  for (std::uint64_t kill = 0; kill < knob("KILLS", 15) / 3; ++kill) {
    {
      const std::int64_t before = receipts[1];
      const Child child([&] { bank.work(1'000'000); });
      while (receipts[1] == before && child.is_running()) std::this_thread::sleep_for(microseconds(1000));
      std::this_thread::sleep_for(microseconds(random() % 200'000));
    }
    Store store = bank.open();
    bank.audit(store);
    store.sql("REFRESH; CALL verify()");
  }
  munmap(shared, sizeof(Bank::Receipts));
}

}  // namespace
}  // namespace deltaic::torture
