// The tables of one database, from snapshots and the log.
//
// Rule: a table's rows follow from the log for as long as its `TableMark` holds. Any other gets a snapshot,
// taken with a new slot whose start tells exactly how far the log must be read for the rest.
#include "connectors/postgres/postgres_input.hpp"

#include "connectors/postgres/pg_log.hpp"
#include "connectors/postgres/pg_slot.hpp"
#include "connectors/postgres/pg_snapshot.hpp"

namespace deltaic::connectors {
namespace {

constexpr const char* kPresentQuery = "SELECT pg_current_wal_flush_lsn(), pg_current_snapshot()";
constexpr std::chrono::milliseconds kPatienceWithFlush{100};
constexpr Lsn kLogPageBytes = 8192;

/// Its bookmark is a `LogMark`.
class PostgresInput final : public DatabaseInput {
 public:
  PostgresInput(const SourceSettings& settings, std::string name, const std::string& bookmark,
                Surroundings& surroundings)
      : surroundings_(surroundings),
        address_{settings.uri, settings.password},
        name_(std::move(name)),
        connection_(address_, surroundings.check_stop),
        catalog_(connection_, name_),
        mark_(LogMark::decode(bookmark)),
        is_trial_(surroundings.is_trial) {}

  ~PostgresInput() override {
    if (!has_lone_publication_) return;
    log_.reset();
    slot_owner_.reset();
    try {
      PgConnection connection(address_, {});
      if (!find_slot(connection, name_)) drop_publication(connection, name_);
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): without a slot, it holds nothing back.
    }
  }

  void follow(std::vector<FollowedTable> tables) override {
    const auto is_same = [](const FollowedTable& a, const FollowedTable& b) {
      return a.mark == b.mark && !a.mark.empty() && a.columns == b.columns &&
             a.settings.table == b.settings.table &&
             a.settings.skips_bad_records == b.settings.skips_bad_records;
    };
    if (!std::ranges::equal(tables, sources_, is_same)) present_.clear();
    sources_ = std::move(tables);
  }

  void look() override {
    const PgRows now = connection_.run_prepared(kPresentQuery, {});
    end_ = parse_lsn(now.text(0, 0));
    ended_ = EndedTransactions(now.text(0, 1));
    const bool is_new = present_.empty();
    // The catalog is as it was unless something has been written or has ended.
    if (const std::string present = now.text(0, 0) + now.text(0, 1);
        std::exchange(present_, present) != present)
      survey(is_new);
    plan();
  }

  std::vector<TableNews> take_news() override { return std::exchange(news_, {}); }

  std::optional<Block> read(std::size_t bytes) override {
    while (blocks_.empty() && has_log_to_read()) {
      surroundings_.check_stop();
      read_log(bytes);
      if (changes_.bytes() >= bytes || !has_log_to_read()) changes_.move_blocks_to(blocks_);
    }
    if (!blocks_.empty()) {
      Block block = std::move(blocks_.front());
      blocks_.pop_front();
      return block;
    }
    return snapshot_ ? read_snapshot(bytes) : std::nullopt;
  }

  bool is_at_a_commit() const override {
    return blocks_.empty() && !snapshot_ && !(log_ && log_->is_inside_transaction());
  }

  std::string bookmark() override {
    if (!unended_.empty()) check_catalog();
    rest();
    return mark_.encode();
  }

  void confirm(const std::string& bookmark) override {
    const Lsn position = LogMark::decode(bookmark).position;
    if (is_trial_ || position == 0) return;
    if (!passing_slot_.empty() && !surroundings_.is_temporary) {
      keep_slot(connection_, passing_slot_, name_);
      has_lone_publication_ = false;
      passing_slot_.clear();
      slot_owner_.reset();
      log_.reset();
    }
    if (position > confirmed_ && open_log().empty()) log_->stream().confirm(confirmed_ = position);
    rest();
  }

  Backlog backlog() const override {
    return {.bytes = mark_.position == 0 ? 0 : end_ - std::min(end_, mark_.position)};
  }

 private:
  /// Also makes the publication fit the tables.
  void survey(bool is_new) {
    std::vector<PgTable> tables = catalog_.survey(sources_);
    const bool has_changed = is_new || !are_as_surveyed(tables);
    tables_ = std::move(tables);
    if (!has_changed || is_trial_) return;
    if (!has_publication(connection_, name_)) {
      check_can_follow(connection_, address_);
      // The old slot cannot be decoded without the publication that it was made with.
      forget_slot();
      create_publication(connection_, name_);
      has_lone_publication_ = true;
      tables_ = catalog_.survey(sources_);
    }
    unpublish_others(connection_, name_, tables_);
    if (!publish(connection_, name_, tables_)) return;
    tables_ = catalog_.survey(sources_);
    // One may have lost its key in between.
    unpublish_others(connection_, name_, tables_);
  }

  bool are_as_surveyed(const std::vector<PgTable>& tables) const {
    const auto essence = [](const PgTable& table) { return table.mark.encode(); };
    return std::ranges::equal(tables, tables_, {}, essence, essence);
  }

  void forget_slot() {
    log_.reset();
    slot_owner_.reset();
    passing_slot_.clear();
    if (!is_trial_) drop_slot(connection_, name_);
  }

  /// Finds which tables go on from the log, and begins a snapshot of the others.
  void plan() {
    news_.assign(tables_.size(), {});
    bool has_marks = false;
    bool needs_snapshot = false;
    for (std::size_t i = 0; i < tables_.size(); ++i) {
      news_[i].failure = tables_[i].obstacle;
      if (!news_[i].failure.empty()) continue;
      news_[i].mark = tables_[i].mark.encode();
      news_[i].reason = sources_[i].mark.empty()
                            ? "it is the first read"
                            : tables_[i].mark.break_since(TableMark::decode(sources_[i].mark));
      has_marks |= news_[i].reason.empty();
      needs_snapshot |= !news_[i].reason.empty() ||
                        tables_[i].leaves.size() != TableMark::decode(sources_[i].mark).leaves.size();
    }
    std::string loss;
    if (is_trial_ && needs_snapshot) {
      loss = "a trial makes no slot";
    } else if (!has_plain_snapshot_ && (has_marks || !needs_snapshot)) {
      loss = open_log();
    }
    follows_log_ = loss.empty() && !has_plain_snapshot_ && (has_marks || !needs_snapshot);

    std::vector<PgChanges::Target> targets;
    std::deque<PgSnapshot::Part> parts;
    for (std::size_t i = 0; i < tables_.size(); ++i) {
      if (!news_[i].failure.empty()) continue;
      if (news_[i].reason.empty()) news_[i].reason = loss;
      plan_table(i, targets, parts);
      sources_[i].mark = news_[i].mark;
    }
    changes_.aim_at(std::move(targets));
    if (!parts.empty()) begin_snapshot(std::move(parts));
  }

  void plan_table(std::size_t number, std::vector<PgChanges::Target>& targets,
                  std::deque<PgSnapshot::Part>& parts) {
    const FollowedTable& source = sources_[number];
    PgTable table = tables_[number];
    if (!news_[number].reason.empty()) {
      const TableShape& shape =
          news_[number].snapshot.emplace(catalog_.shape_of(table, source, surroundings_.warn));
      return parts.push_back({number, table, snapshot_format(table, shape.columns)});
    }
    PgChanges::Target& target = targets.emplace_back(number, table);
    target.format = change_format(table, source.columns);
    target.splits_updates = source.settings.skips_bad_records;
    const TableMark known = TableMark::decode(source.mark);
    for (const auto& leaf : known.leaves) target.leaves.push_back(leaf.first);
    std::erase_if(table.leaves, [&](const PgTable::Leaf& leaf) { return known.leaves.contains(leaf.oid); });
    if (!table.leaves.empty()) parts.push_back({number, table, snapshot_format(table, source.columns)});
  }

  void begin_snapshot(std::deque<PgSnapshot::Part> parts) {
    if (!follows_log_) forget_slot();
    has_plain_snapshot_ = is_trial_;
    if (is_trial_) {
      copier_ = std::make_unique<PgConnection>(address_, surroundings_.check_stop);
      copier_->run("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ; SELECT");
      new_slot_ = {};
    } else {
      const auto patience = std::chrono::steady_clock::now() + std::chrono::seconds(5);
      const auto wait = [this, patience] {
        if (!snapshot_ && copier_ && std::chrono::steady_clock::now() > patience)
          surroundings_.warn("the snapshot of " + address_.uri +
                             " waits for transactions that began before it");
        surroundings_.check_stop();
      };
      copier_ = std::make_unique<PgConnection>(address_, wait, PgConnection::Use::kReplication);
      new_slot_ = create_passing_slot(*copier_, name_);
    }
    end_ = new_slot_.start;
    snapshot_.emplace(*copier_, std::move(parts));
    has_begun_copying_ = false;
  }

  std::optional<Block> read_snapshot(std::size_t bytes) {
    if (!std::exchange(has_begun_copying_, true)) {
      check_catalog();
      rest();
    }
    surroundings_.check_stop();
    if (auto block = snapshot_->read(bytes)) return block;
    snapshot_.reset();
    if (!follows_log_) {
      mark_ = {new_slot_.start, new_slot_.start};
      confirmed_ = new_slot_.start;
      passing_slot_ = new_slot_.name;
      if (!is_trial_) slot_owner_ = std::move(copier_);
    }
    copier_.reset();
    return std::nullopt;
  }

  /// Returns why the slot cannot go on from the mark, or nothing.
  std::string open_log() {
    if (log_ && log_->stream().wake()) return {};
    log_.reset();
    const std::string& slot = passing_slot_.empty() ? name_ : passing_slot_;
    const std::optional<SlotStatus> status = find_slot(connection_, slot);
    if (!status || mark_.position == 0 || (!passing_slot_.empty() && !slot_owner_))
      return "the slot " + name_ + " is gone";
    if (status->is_lost) return "the server has given up the log of the slot " + name_;
    // The server would skip what lies between without a word.
    if (status->confirmed > mark_.position) return "the slot " + name_ + " is ahead of this store";
    if (mark_.position > parse_lsn(connection_.run_prepared(kPresentQuery, {}).text(0, 0)))
      return "the server was restored, and its log ends before what was read";
    confirmed_ = status->confirmed;
    auto connection = slot_owner_ ? std::move(slot_owner_)
                                  : std::make_unique<PgConnection>(address_, surroundings_.check_stop,
                                                                   PgConnection::Use::kReplication);
    log_.emplace(std::move(connection), slot, name_, confirmed_, mark_);
    return {};
  }

  /// A passing slot would go with its stream.
  void rest() {
    if (log_ && passing_slot_.empty()) log_->stream().rest();
  }

  bool has_log_to_read() const {
    return follows_log_ && (mark_.position < end_ || (log_ && log_->is_inside_transaction()));
  }

  void read_log(std::size_t bytes) try {
    const std::chrono::milliseconds silence = log_ ? log_->stream().silence() : std::chrono::milliseconds();
    if (!log_ || !log_->is_inside_transaction()) {
      if (const std::string loss = open_log(); !loss.empty()) throw StartAgain(loss);
    }
    // The log is flushed by pages, and the last may end inside a record. A commit flushes the rest.
    if (silence > kPatienceWithFlush && end_ % kLogPageBytes == 0 &&
        std::exchange(flushed_for_, end_) != end_)
      connection_.run("SELECT pg_current_xact_id()");
    log_->read(changes_, end_, bytes, [&](std::uint32_t id) {
      if (!ended_.contains(id)) unended_.push_back(id);
    });
  } catch (const OtherLog&) {
    forget_slot();
    throw;
  } catch (const PgError& error) {
    if (error.state != PgError::kNoObject) throw;
    forget_slot();
    throw StartAgain(error.what());
  }

  /// A transaction is in the log a moment before queries see it, and so the survey may have missed its DDL.
  void check_catalog() {
    while (!unended_.empty()) {
      const EndedTransactions ended(connection_.run_prepared(kPresentQuery, {}).text(0, 1));
      std::erase_if(unended_, [&](std::uint32_t id) { return ended.contains(id); });
      if (unended_.empty()) break;
      surroundings_.check_stop();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    if (!are_as_surveyed(catalog_.survey(sources_)))
      throw StartAgain("the tables of " + address_.uri + " keep changing their definitions");
  }

  Surroundings& surroundings_;
  PgAddress address_;
  std::string name_;
  PgConnection connection_;
  PgCatalog catalog_;
  LogMark mark_;
  bool is_trial_;
  /// It has made the publication, and no lasting slot yet.
  bool has_lone_publication_ = false;

  std::vector<FollowedTable> sources_;
  /// What the last look found.
  std::string present_;
  Lsn end_ = 0;
  EndedTransactions ended_;
  std::vector<PgTable> tables_;
  std::vector<TableNews> news_;
  bool follows_log_ = false;

  /// The slot in use, until its snapshot is durable. Its connection is here until it becomes that of the log.
  std::string passing_slot_;
  std::unique_ptr<PgConnection> slot_owner_;
  std::optional<PgLog> log_;
  Lsn confirmed_ = 0;
  Lsn flushed_for_ = 0;
  PgChanges changes_;
  std::deque<Block> blocks_;
  /// The transactions that were read, and had not ended at the last look.
  std::vector<std::uint32_t> unended_;

  std::unique_ptr<PgConnection> copier_;
  PassingSlot new_slot_;
  std::optional<PgSnapshot> snapshot_;
  bool has_begun_copying_ = false;
  /// In a trial: the rows are from a snapshot without a slot, so there is no log to go on with.
  bool has_plain_snapshot_ = false;
};

}  // namespace

std::unique_ptr<DatabaseInput> open_postgres_input(const SourceSettings& settings, const std::string& name,
                                                   const std::string& bookmark, Surroundings& surroundings) {
  return std::make_unique<PostgresInput>(settings, name, bookmark, surroundings);
}

}  // namespace deltaic::connectors
