#include "connectors/postgres/postgres_output.hpp"

#include <duckdb/common/types/uuid.hpp>

#include "connectors/postgres/pg_copy_text.hpp"
#include "connectors/postgres/pg_sink_table.hpp"
#include "store/files/record.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::size_t kCopiedAtOnce = 256 << 10;

/// The stage has no statistics, and each of its rows is to be looked up. A commit that is answered must last.
constexpr const char* kSinkSettings =
    "SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; "
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = "
    "'off'";

std::string random_token() { return duckdb::UUID::ToString(duckdb::UUID::GenerateRandomUUID()); }

/// Its bookmark has the sink's random name, the number and the token of the last delivery that is known to
/// have arrived, and the token of one that was begun.
class PostgresOutput final : public Output {
 public:
  PostgresOutput(const SinkSettings& settings, const std::string& bookmark, Surroundings& surroundings)
      : context_(surroundings.context),
        connection_({settings.uri, settings.password}, surroundings.check_stop),
        name_(connection_, settings.table),
        progress_(connection_, name_) {
    store::RecordReader in(bookmark);
    sink_ = bookmark.empty() ? random_token() : in.text();
    number_ = static_cast<std::int64_t>(in.number());
    arrived_ = in.text();
    begun_ = in.text();
    connection_.run(kSinkSettings);
    // A copy of the job that is behind must not disturb the one that is not.
    check_claim();
    connection_.run("BEGIN");
    progress_.take_over();
    check_claim();
    check_count();
    connection_.run("COMMIT");
    has_arrived_ = !begun_.empty() && entry_.token == begun_;
    if (has_arrived_) note_arrival();
    begun_.clear();
  }

  std::optional<std::string> has_arrived() const override {
    return has_arrived_ ? std::optional(encode()) : std::nullopt;
  }

  std::optional<std::string> begin(const Columns& columns) override {
    if (!columns.is_whole && !entry_.is_same_table) throw NeedsAllRows(name_.whole + " was dropped", true);
    if (!columns.is_whole && is_emptied_) throw NeedsAllRows(name_.whole + " was emptied", true);
    if (!columns.is_whole && entry_.token != arrived_)
      throw NeedsAllRows(name_.whole + " was restored to an earlier state", false);
    uncertainly([&] {
      connection_.run("BEGIN");
      if (!progress_.hold()) throw InputError(fenced());
      if (files() != files_) throw UncertainDelivery(name_.whole + " was altered by someone else");
      if (columns.is_whole) empty_table();
      if (entry_.rows > 0 && !has_rows()) throw NeedsAllRows(name_.whole + " was emptied", true);
      const bool is_as_before = table_ && columns.names == columns_.names &&
                                columns.types == columns_.types && columns.unique == columns_.unique;
      if (!is_as_before || columns.is_whole) table_.emplace(connection_, name_, columns, entry_);
    });
    columns_ = columns;
    begun_ = random_token();
    return encode();
  }

  void write(duckdb::DataChunk& rows, bool deletes) override {
    const CopyLines lines(context_, rows, table_->names());
    uncertainly(
        [&] { columns_.key.empty() ? write_weighted(lines, rows) : write_keyed(lines, rows, deletes); });
  }

  std::string finish() override {
    uncertainly([&] {
      copy_to(Target::kNone);
      std::tie(entry_.is_same_table, entry_.sink, entry_.number, entry_.token) =
          std::tuple(true, sink_, number_ + 1, begun_);
      progress_.write(entry_);
      files_ = files();
      connection_.run("COMMIT");
    });
    is_emptied_ = false;
    note_arrival();
    return encode();
  }

 private:
  enum class Target : std::uint8_t { kNone, kStage, kTable };

  /// Changes when the table is dropped, truncated or given other columns.
  std::string files() {
    const PgRows found = connection_.run_prepared(
        "SELECT relfilenode || ' ' || (SELECT string_agg(attname || atttypid || ' ' || atttypmod, ' ' ORDER "
        "BY attnum) "
        "FROM pg_attribute WHERE attrelid = c.oid) FROM pg_class c WHERE oid = to_regclass($1)",
        {name_.whole});
    return found.size() > 0 ? found.text(0, 0) : "";
  }

  bool has_rows() {
    return !files_.empty() && connection_.run("SELECT FROM " + name_.whole + " LIMIT 1").size() > 0;
  }

  std::string fenced() const {
    return name_.whole +
           " has been taken over by another copy of this job, or by another sink; to write it from here, "
           "stop that and empty the table";
  }

  std::string foreign_rows() const {
    return name_.whole + " holds rows that this sink did not write; empty it, or name another table";
  }

  std::string missing_rows() const {
    return name_.whole +
           " lacks rows that the sink wrote, so someone else has changed it; empty it, and the sink writes "
           "all rows again";
  }

  /// A table that someone has emptied is anybody's.
  void check_claim() {
    entry_ = progress_.read();
    files_ = files();
    const bool is_filled = has_rows();
    const bool is_known = entry_.token == arrived_ || entry_.token == begun_ || entry_.number < number_;
    const bool is_own = entry_.is_same_table && entry_.sink == sink_ && is_known;
    is_emptied_ = !is_filled && (entry_.rows > 0 || !is_own);
    if (entry_.is_same_table && !is_own && (number_ > 0 || entry_.sink == sink_) &&
        (is_filled || entry_.rows == 0))
      throw InputError(fenced());
    if (is_filled && (!is_own || entry_.rows == 0)) throw InputError(foreign_rows());
    if (!is_filled) entry_.rows = 0;
  }

  /// Too slow for each delivery.
  void check_count() {
    const std::int64_t rows =
        entry_.rows == 0 ? 0 : connection_.run("SELECT count(*) FROM " + name_.whole).number(0, 0);
    if (rows != entry_.rows) throw InputError(rows > entry_.rows ? foreign_rows() : missing_rows());
  }

  /// `TRUNCATE` would show an empty table to those who are reading it.
  void empty_table() {
    const std::uint64_t deleted =
        files_.empty() ? 0 : connection_.run("DELETE FROM " + name_.whole).affected();
    if (std::cmp_greater(deleted, std::exchange(entry_.rows, 0))) throw InputError(foreign_rows());
  }

  void write_weighted(const CopyLines& lines, duckdb::DataChunk& rows) {
    rows.data.back().Flatten();
    const Weight* weights = duckdb::FlatVector::GetData<Weight>(rows.data.back());
    for (std::size_t row = 0; row < rows.size(); ++row) {
      copy_to(weights[row] < 0 ? Target::kStage : Target::kTable);
      if (weights[row] < 0) stage(lines, row, -weights[row]);
      for (Weight copy = 0; copy < weights[row]; ++copy, ++entry_.rows) {
        lines.append(row, pending_);
        end_line();
      }
      staged_ -= std::min<Weight>(weights[row], 0);
    }
  }

  void write_keyed(const CopyLines& lines, duckdb::DataChunk& rows, bool deletes) {
    for (const std::size_t column : columns_.key) {
      if (duckdb::VectorOperations::HasNull(rows.data[column]))
        throw InputError("a row has NULL for " + columns_.names[column] +
                         ", which is part of the key; leave the option key out");
    }
    copy_to(Target::kStage);
    for (std::size_t row = 0; row < rows.size(); ++row) stage(lines, row, deletes ? -++staged_ : ++staged_);
  }

  void stage(const CopyLines& lines, std::size_t row, std::int64_t number) {
    lines.append(row, pending_);
    pending_ += '\t' + std::to_string(number);
    end_line();
  }

  void end_line() {
    pending_ += '\n';
    if (pending_.size() < kCopiedAtOnce) return;
    connection_.send(pending_);
    pending_.clear();
  }

  /// Ends any other copy. Retractions come first, so the stage is used once.
  void copy_to(Target target) {
    if (target == target_) return;
    if (target_ != Target::kNone) {
      if (!pending_.empty()) connection_.send(std::exchange(pending_, {}));
      connection_.end_copy();
    }
    if (std::exchange(target_, target) == Target::kStage) apply_stage();
    if (target == Target::kStage) table_->copy_to_stage();
    if (target == Target::kTable) table_->copy_to_table();
  }

  void apply_stage() {
    const std::int64_t staged = std::exchange(staged_, 0);
    if (!columns_.key.empty()) {
      entry_.rows += table_->upsert_staged(entry_);
      return;
    }
    const std::int64_t found = table_->retract_staged(entry_);
    entry_.rows -= found;
    if (found != staged) throw InputError(missing_rows());
  }

  void note_arrival() {
    arrived_ = std::exchange(begun_, {});
    ++number_;
  }

  std::string encode() const {
    store::RecordWriter out;
    out.bytes(sink_);
    out.number(number_);
    out.bytes(arrived_);
    out.bytes(begun_);
    return out.finish();
  }

  duckdb::ClientContext& context_;
  PgConnection connection_;
  PgTableName name_;
  PgProgress progress_;
  std::string sink_;
  std::int64_t number_ = 0;
  std::string arrived_;
  std::string begun_;
  bool has_arrived_ = false;

  /// The table as it was found, and then as the deliveries leave it.
  PgProgress::Entry entry_;
  std::string files_;
  bool is_emptied_ = false;

  Columns columns_;
  std::optional<PgSinkTable> table_;
  Target target_ = Target::kNone;
  std::string pending_;
  /// How many rows the stage stands for.
  std::int64_t staged_ = 0;
};

}  // namespace

std::unique_ptr<Output> open_postgres_output(const SinkSettings& settings, const std::string& bookmark,
                                             Surroundings& surroundings) {
  return std::make_unique<PostgresOutput>(settings, bookmark, surroundings);
}

}  // namespace deltaic::connectors
