#pragma once

#include <duckdb/common/enums/merge_action_type.hpp>
#include <duckdb/execution/expression_executor.hpp>

#include "sql/checks.hpp"
#include "sql/definitions.hpp"
#include "store/rows/row_writer.hpp"

namespace deltaic::sql {

using Expressions = duckdb::vector<duckdb::unique_ptr<duckdb::Expression>>;

/// What to do with some input rows. Each row meets the first action whose case and condition it fits.
struct WriteAction {
  duckdb::MergeActionType type = duckdb::MergeActionType::MERGE_INSERT;
  /// In a `MERGE`, the rows that it is for.
  std::optional<duckdb::MergeActionCondition> match;
  duckdb::unique_ptr<duckdb::Expression> condition;
  /// The whole new row of an insert or update, or the message of an error.
  Expressions values;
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
  /// Where the input has a stored row's id, and then its columns.
  std::size_t stored_row = 0;
  /// In a `MERGE` that needs it, the input column that is NULL where the source has no row.
  std::optional<std::size_t> source_marker;

  /// For `RETURNING`: expressions over the row written or deleted, its id, and the action's name.
  Expressions returned;
  /// Whether the input may come in any order.
  bool is_unordered = false;
};

/// Computes columns of each batch.
class Evaluator {
 public:
  Evaluator(duckdb::ClientContext& context, const Expressions& expressions);

  /// The result is lent until the next call.
  duckdb::DataChunk& operator()(duckdb::DataChunk& rows);

 private:
  duckdb::ExpressionExecutor executor_;
  Types types_;
  duckdb::DataChunk out_;
  std::size_t room_ = 0;
};

/// Carries out a plan's actions, on one thread at a time. Nothing shows in an existing table before `finish`.
class Writer {
 public:
  /// `returned` takes the rows of `RETURNING`, and is null without one.
  Writer(duckdb::ClientContext& context, store::Transaction& transaction, const WritePlan& plan,
         duckdb::ColumnDataCollection* returned);

  void write(duckdb::DataChunk& input);
  /// Returns the number of rows affected.
  std::uint64_t finish();

 private:
  /// Narrows all of the input to the rows that this action of a `MERGE` takes.
  void take_rows(const WriteAction& action, duckdb::DataChunk& rows, std::vector<bool>& taken) const;
  void act(const WriteAction& action, Evaluator& values, duckdb::DataChunk& rows);
  void insert(duckdb::DataChunk& rows);
  void update(duckdb::DataChunk& old_rows, duckdb::DataChunk& new_rows);
  void report(duckdb::DataChunk& rows, const char* action);

  duckdb::ClientContext& context_;
  store::Transaction& transaction_;
  const WritePlan& plan_;
  NewTable table_;
  store::ObjectPtr object_;
  std::size_t columns_;
  Checks checks_;
  duckdb::ColumnDataCollection* returned_;
  Evaluator returning_;
  std::vector<std::unique_ptr<Evaluator>> values_;
  /// One of these two is set.
  std::optional<store::RowWriter> rows_;
  std::optional<store::TableWriter> state_;
  store::RowIdSet touched_;
  std::uint64_t affected_ = 0;
};

}  // namespace deltaic::sql
