#pragma once

#include "database/database.hpp"
#include "database/odd_rows.hpp"
#include "deltaic/store.hpp"
#include "sql/statement.hpp"

namespace deltaic::database {

struct RefreshScope;

/// One user of a database, with its own settings, temporary objects and transaction. For one thread at a
/// time, unless a method says otherwise.
class Connection {
 public:
  using Body = std::function<void(store::Transaction&)>;
  using Listener = std::function<void(const std::string&)>;

  Connection(std::shared_ptr<Database> database, const OpenOptions& options);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  /// Another one with the same options and listener. Safe from any thread.
  std::unique_ptr<Connection> connect();
  /// Rolls back, and lets other processes write unless another connection still does.
  void close();

  enum class Intent : std::uint8_t {
    /// It waits for nobody. If it comes to write after all, a commit since its start is a conflict.
    kReads,
    /// It takes the turn first, but the lock against other processes only if it comes to write.
    kMayWrite,
    /// The same for a body whose only effects are its changes and its result, so that it can start from
    /// commits that are still being synced.
    kWritesRows,
    /// The same for a short body, which another writer's thread may run.
    kWritesFewRows,
    /// The same for one that only inserts. It may run twice, and share its version with others like it.
    kInsertsWithOthers,
    /// It takes both first.
    kWrites,
  };
  /// Runs `body` as one statement: in the open transaction, or else in its own, which it commits. If it
  /// throws, nothing of it stays, an open transaction can only be rolled back, and the error is one of our
  /// classes.
  void run(Intent intent, const Body& body);
  void read(const Body& body) { run(Intent::kReads, body); }
  /// Runs `body`, which may run many statements, as one: views need to fit their inputs only at its end.
  void run_as_one(const std::function<void()>& body);
  bool is_running_as_one() const { return !checks_readers_; }

  /// With `kWrites` no later statement of the transaction can conflict with another's commit.
  void begin(Intent intent = Intent::kReads);
  /// Until it ends, any write is an error.
  void begin_read_only();
  void commit();
  void roll_back();
  /// Inside a transaction: marks a place that it can go back to, also after a failure, and returns its
  /// number.
  std::size_t mark_savepoint();
  /// The later ones are forgotten. DuckDB cannot do this for temporary objects, so it is a `QueryError` once
  /// the transaction has changed one.
  void roll_back_to(std::size_t savepoint);
  /// With the later ones.
  void forget_savepoint(std::size_t savepoint) { savepoints_.resize(savepoint); }
  void note_temporary_change() { has_changed_temporary_ = has_temporary_objects && in_transaction(); }
  /// Between the statements of a transaction that has not written: it sees the newest commit from now on, and
  /// cannot conflict over what it has read so far.
  void move_to_newest();
  /// Leaves the open transaction as a statement that fails does.
  void abort();
  /// Whether other writers are waiting for its open transaction to end.
  bool holds_up_writers() { return has_turn(); }
  bool in_transaction() const { return client_.is_in_transaction; }
  bool was_begun_on_this_thread() const { return begun_on_ == std::this_thread::get_id(); }
  /// A count that rises with each commit of another connection.
  std::uint64_t others_commits() const { return database_->commits - own_commits_; }
  /// The newest committed one, or the one that the open transaction sees.
  store::Version version();

  /// While it lives, no other connection writes between this one's transactions.
  class KeptTurn {
   public:
    KeptTurn(Connection& connection, Intent intent);
    KeptTurn(const KeptTurn&) = delete;
    KeptTurn& operator=(const KeptTurn&) = delete;
    ~KeptTurn();

   private:
    Connection& connection_;
  };

  Database& database() { return *database_; }
  std::shared_ptr<Database> shared_database() const { return database_; }
  sql::Session& session() { return session_; }
  duckdb::ClientContext& context() { return session_.context(); }
  store::Storage& storage() { return database_->storage(); }
  store::Client& client() { return client_; }
  /// The database's compiled views while it has the turn, and otherwise its own.
  views::Views& views();
  /// These three need the turn.
  streams::Host& host();
  Endpoints& endpoints();
  store::Committer& committer() { return database_->committer(); }

  /// These two are safe from any thread.
  void interrupt();
  Activity activity();
  void clear_interrupt();
  void check_interrupt() const { client_.check_interrupt(); }
  /// Names the object that is being worked on from now on.
  void work_on(const std::string& object);

  /// Sets who hears warnings, and returns who did. One `for_call` goes before the usual one.
  Listener listen(Listener listener, bool for_call = false);
  /// Tells the user something, from any thread. Unless it `repeats`, each message is told once.
  void warn(const std::string& message, bool repeats = false);
  /// Tells of the rows that commits have rejected, or found too far ahead. Each commit does, unless a `Tally`
  /// lives.
  void tell_of_odd_rows();
  /// Adds those up over the commits of one run, and tells of them at its end.
  class Tally {
   public:
    explicit Tally(Connection& connection) : connection_(connection) { ++connection.tallies_; }
    Tally(const Tally&) = delete;
    Tally& operator=(const Tally&) = delete;
    ~Tally();

   private:
    Connection& connection_;
  };

  /// How its connectors behave, as in `Surroundings`.
  struct Job {
    bool is_following = false;
    bool is_final = false;
  };
  Job job;
  /// Set by `begin_trial`.
  std::unique_ptr<sql::Session::Watching> trial;
  /// The texts that it has run, parsed and prepared.
  using Scripts = std::unordered_map<std::string, std::shared_ptr<std::vector<sql::Statement>>>;
  Scripts& scripts();
  /// Call before a statement that may change their meaning, and with `everywhere` that of other connections'.
  void forget_scripts(bool everywhere);
  bool has_temporary_objects = false;
  /// It is one of a server's. Its small inserts may share a version with others', and it waits out no outage.
  bool serves_clients = false;
  /// Objects that a refresh of everything passes over. No other may read them.
  const std::set<store::ObjectId>& left_out() const { return left_out_; }
  void leave_out(std::set<store::ObjectId> objects);
  /// That of its last refresh of everything.
  std::shared_ptr<const RefreshScope> refresh_scope;

 private:
  bool has_turn() { return storage().turns().is_held_by(client_); }
  void take_turn(Intent intent);
  void upgrade_format();
  /// Unless a statement, a transaction that has written, or a `KeptTurn` needs it.
  void release_turn();
  /// Takes from the database all that refers to this connection.
  void withdraw();
  void start();
  /// As a transaction of its own, which starts again if a shard has moved on or was lost.
  void read_alone(const Body& body);
  /// These two stop short of the wait for a commit.
  void execute(Intent intent, const Body& body);
  void execute_in_line(const Body& body);
  /// False if it has done nothing, and the body must run by itself.
  bool insert_with_others(const Body& body);
  void run_group(const InsertLine::Group& group);
  void run_statement(const Body& body);
  void stage();
  /// Waits until what was staged, and all that it saw, is durable.
  void finish();
  /// Tells the databases of sources what has become durable.
  void settle_sources();
  /// Call in a `catch` block.
  [[noreturn]] void fail(bool stays_open, const store::Journal::Ticket& seen);
  void end();

  std::shared_ptr<Database> database_;
  OpenOptions options_;
  store::Client client_;
  sql::Session session_;
  std::optional<views::Views> own_views_;
  bool has_served_host_ = false;
  Scripts scripts_;
  std::uint64_t outside_changes_seen_ = 0;
  bool makes_outside_change_ = false;
  std::uint64_t own_commits_ = 0;
  std::set<store::ObjectId> left_out_;

  std::mutex activity_mutex_;
  std::string active_object_;
  std::mutex warning_;
  Listener listener_;
  Listener call_listener_;
  std::set<std::string> warned_;
  OddRows odd_rows_;
  int tallies_ = 0;

  std::unique_ptr<store::Transaction> transaction_;
  struct Savepoint {
    /// Null before its first change, as it may yet move on to a later commit.
    store::Transaction::Savepoint state;
    std::size_t logged_refreshes = 0;
  };
  std::vector<Savepoint> savepoints_;
  bool has_changed_temporary_ = false;
  std::thread::id begun_on_;
  store::Journal::Ticket ticket_;
  std::optional<OddRows> staged_odd_rows_;
  bool must_settle_sources_ = false;
  int statements_running_ = 0;
  int turns_kept_ = 0;
  bool is_aborted_ = false;
  bool checks_readers_ = true;
};

}  // namespace deltaic::database
