#include "store/rows/scan.hpp"
#include "operators/compiler.hpp"
#include "operators/shared_reads.hpp"
#include "store/rows/table_scan.hpp"

namespace deltaic::operators {
namespace {

/// Reads a table or view.
///
/// Rule:  give its changes since the view's cursor, or all of its rows in a first build.
/// State: none; the cursor is the view's.
/// Cost:  the wanted columns of the changed rows.
class Scan final : public Operator {
 public:
  Scan(const plan::Node& node, const std::vector<plan::Expr>& hints)
      : table_(node.as<plan::Scan>()->table->id),
        sources_(node.as<plan::Scan>()->sources),
        is_stream_(node.as<plan::Scan>()->is_stream) {
    for (const plan::Expr& hint : hints) {
      hint_pointers_.push_back(hints_.emplace_back(plan::resolve(*hint, node.columns)).get());
    }
  }

  void run(Step& step, const Consumer& out) const override {
    const store::ObjectPtr table = step.transaction.get(table_);
    if (is_stream_) {
      scan_stream(step, *table, step.streams->parts.at(table_), out);
    } else if (!step.cursors) {
      store::scan_rows(step.transaction, *table, sources_, hint_pointers_, out);
    } else if (const store::Position& since = step.cursors->at(table_); since != table->contents.position) {
      if (step.reads == nullptr || !step.reads->changes.give(table, since, sources_, out))
        store::scan_changes(step.transaction, table, since, sources_, out);
    }
  }

 private:
  void scan_stream(const Step& step, const store::Object& table, const StreamPart& part,
                   const Consumer& out) const {
    std::vector<std::size_t> columns = sources_;
    if (!part.refused.empty()) columns.push_back(store::kRowIdColumn);
    store::Scan scan(step.transaction, table, columns);
    scan.add_current_rows({part.first, part.end});
    const Consumer without_ids = [&](Worker worker, const Batch& batch) {
      batch.rows.data.pop_back();
      out(worker, batch);
    };
    const Consumer without_refused = [&](Worker worker, const Batch& batch) {
      batch.rows.data.back().Flatten();
      const auto* ids = duckdb::FlatVector::GetData<store::RowId>(batch.rows.data.back());
      send_rows_if(
          worker, batch, [&](std::size_t row) { return !std::ranges::binary_search(part.refused, ids[row]); },
          without_ids);
    };
    const Consumer& consume = part.refused.empty() ? out : without_refused;
    if (!step.streams->keeps_order) return scan.run(consume);
    scan.read_in_order([&](duckdb::DataChunk& rows) {
      step.transaction.check_interrupt();
      consume(0, {rows, insert_weights()});
    });
  }

  store::ObjectId table_;
  std::vector<std::size_t> sources_;
  bool is_stream_;
  std::vector<plan::Expr> hints_;
  std::vector<const duckdb::Expression*> hint_pointers_;
};

/// The one row of a query without FROM, which is there from the first build on.
class Unit final : public Operator {
 public:
  void run(Step& step, const Consumer& out) const override {
    if (!step.is_first()) return;
    duckdb::DataChunk row;
    row.SetCardinalityUnsafe(1);
    out(0, {row, insert_weights()});
  }
};

}  // namespace

OperatorPtr make_scan(const plan::Node& node, const std::vector<plan::Expr>& hints) {
  return std::make_shared<Scan>(node, hints);
}

OperatorPtr make(plan::Scan&, plan::Node& node, Compiler&) { return make_scan(node, {}); }

OperatorPtr make(plan::Unit&, plan::Node&, Compiler&) { return std::make_shared<Unit>(); }

}  // namespace deltaic::operators
