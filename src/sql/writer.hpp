#pragma once

#include <duckdb/common/enums/merge_action_type.hpp>
#include <duckdb/execution/expression_executor.hpp>

#include "sql/definitions.hpp"
#include "sql/evaluator.hpp"
#include "sql/row_rules.hpp"
#include "store/rows/row_fetcher.hpp"
#include "store/rows/row_writer.hpp"

namespace deltaic::sql {

/// What to do with some input rows. Each row meets the first action whose case and condition it fits.
struct WriteAction {
  duckdb::MergeActionType type = duckdb::MergeActionType::MERGE_INSERT;
  /// In a `MERGE`, the rows that it is for.
  std::optional<duckdb::MergeActionCondition> match;
  duckdb::unique_ptr<duckdb::Expression> condition;
  /// For an insert, those of all columns that are not generated. For an error, its message.
  Expressions values;
  /// The columns that an update gives those values.
  std::vector<std::size_t> columns;
};

/// Any statement that writes rows, in the terms of the most general one, `MERGE`.
struct WritePlan {
  /// An existing table, or else one to create.
  store::ObjectId table = 0;
  std::optional<store::Definition> create;
  bool or_replace = false;
  /// Whether the inserted rows are the table's whole new state.
  bool is_sync = false;

  std::vector<WriteAction> actions;
  /// Where the input has a stored row's id.
  std::size_t stored_row = 0;
  /// In a `MERGE` that needs it, the input column that is NULL where the source has no row.
  std::optional<std::size_t> source_marker;

  /// For `RETURNING`: expressions over the whole row written or deleted, its id, and the action's name.
  Expressions returned;
  /// Whether the input may come in any order.
  bool is_unordered = false;
};

/// Carries out a plan's actions. Nothing shows in an existing table before `finish`.
class Writer {
 public:
  /// What one thread writes with.
  class Lane {
   public:
    explicit Lane(Writer& writer);

    void write(duckdb::DataChunk& input);

    /// Where there are several, each calls this as it would `PieceWriter::pass`, and first before any write.
    void pass(std::uint64_t next_turn, std::uint64_t earliest_turn);

   private:
    /// Narrows all of the input to the rows that this action of a `MERGE` takes.
    void take_rows(const WriteAction& action, duckdb::DataChunk& rows, std::vector<bool>& taken) const;
    void act(const WriteAction& action, Evaluator& values, duckdb::DataChunk& rows);
    void insert(const duckdb::DataChunk& values);
    void update(const WriteAction& action, std::vector<store::RowId>& ids, const duckdb::DataChunk& values);
    void save(duckdb::DataChunk& rows);
    /// With their ids.
    duckdb::DataChunk& fetch(std::span<const store::RowId> ids);
    void report(duckdb::DataChunk& rows, const char* action);

    Writer& writer_;
    const WritePlan& plan_;
    const store::Definition& table_;
    RowRules rules_;
    Evaluator returning_;
    std::vector<std::unique_ptr<Evaluator>> values_;
    std::optional<store::RowFetcher> stored_;
    /// In its place, for a split table.
    std::unique_ptr<duckdb::DataChunk> fetched_;
    std::optional<store::PieceWriter::Buffer> buffer_;
  };

  /// `returned` takes the rows of `RETURNING`, and is null without one.
  Writer(duckdb::ClientContext& context, store::Transaction& transaction, const WritePlan& plan,
         duckdb::ColumnDataCollection* returned);

  /// How many may write at once.
  unsigned lanes() { return rows_ && returned_ == nullptr ? rows_->pieces().lanes() : 1; }

  /// Returns the number of rows affected.
  std::uint64_t finish();

 private:
  duckdb::ClientContext& context_;
  store::Transaction& transaction_;
  const WritePlan& plan_;
  NewTable table_;
  store::ObjectPtr object_;
  duckdb::ColumnDataCollection* returned_;
  /// One of these two is set.
  std::optional<store::RowWriter> rows_;
  std::optional<store::TableWriter> state_;
  /// Guards the next, and `state_`.
  std::mutex mutex_;
  store::RowIdSet touched_;
  std::atomic<std::uint64_t> affected_ = 0;
};

}  // namespace deltaic::sql
