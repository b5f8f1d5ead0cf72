#include "streams/sources/table_copy.hpp"

#include "connectors/formats/inference.hpp"
#include "store/rows/exact_cast.hpp"
#include "store/rows/row_index.hpp"
#include "store/upkeep/compaction.hpp"
#include "streams/sources/source_state.hpp"
#include "streams/sources/unchanged_values.hpp"
#include "streams/sources/upserts.hpp"
#include "streams/sources/widening.hpp"
#include "views/view_columns.hpp"

namespace deltaic::streams {
namespace {

using TableMode = store::TableWriter::Mode;

bool has_faults(const Arrival& arrival) { return !arrival.decoded.faults.empty(); }

}  // namespace

void reshape_source(store::Transaction& transaction, store::ObjectId source,
                    const connectors::TableShape& shape) {
  const store::ObjectPtr before = transaction.get(source);
  const std::vector<store::Column>& old = before->definition->columns;
  const auto stays = [&](std::size_t column) { return old[column] == shape.columns[column]; };
  if (before->definition->primary_key != shape.key || !std::ranges::all_of(shape.key, stays))
    store::change_key(transaction, source, {});
  bool values_fit = old.size() <= shape.columns.size();
  for (std::size_t i = 0; values_fit && i < old.size(); ++i) {
    const duckdb::LogicalType& type = shape.columns[i].type;
    values_fit = old[i].type == type ||
                 (store::are_alike(old[i].type, type) && store::values_fit(transaction, *before, i, type));
  }
  transaction.set_columns(source, shape.columns, values_fit);
  views::show_rearranged_columns(transaction, *before);
}

TableCopy::TableCopy(Host& host, store::Transaction& transaction, store::ObjectId source, std::size_t number)
    : host_(host),
      transaction_(transaction),
      source_(source),
      number_(number),
      settings_(connectors::SourceSettings::of(*transaction.get(source)->definition)) {}

connectors::SourceSettings TableCopy::exact_settings(const connectors::Schema& schema) const {
  connectors::SourceSettings exact = settings_;
  exact.declared.clear();
  for (const store::Column& column : schema.columns) exact.declared.push_back(column.name);
  return exact;
}

std::vector<store::Column> TableCopy::columns_for(const Arrival& arrival,
                                                  const connectors::Schema& schema) const {
  connectors::Inference inference(settings_, {});
  for (const connectors::Fault& fault : arrival.decoded.faults)
    inference.observe(arrival.block, fault.record);
  return inference.extend(schema, true, [](const std::string&) {}).columns;
}

void TableCopy::decode_changes() {
  for (;;) {
    const connectors::Schema schema = schema_of(*transaction_.get(source_)->definition, {});
    const connectors::SourceSettings settings = exact_settings(schema);
    PerWorker<connectors::Decoder> decoders;
    parallel_for(arrivals_.size(), arrivals_.size() > 1, [&](Worker worker, std::size_t i) {
      arrivals_[i].decoded =
          decoders.get(worker, settings, schema, host_.context()).decode(arrivals_[i].block);
    });
    const auto widens = [&](const Arrival& arrival) {
      return has_faults(arrival) && widen_source(host_, transaction_, source_, columns_for(arrival, schema));
    };
    if (std::ranges::none_of(arrivals_, widens)) return;
  }
}

void TableCopy::write_changes() {
  if (arrivals_.empty()) return;
  decode_changes();
  views::RejectWriter rejects(host_.context(), transaction_, source_);
  for (Arrival& arrival : arrivals_) {
    report_.rows_in += arrival.block.records.size();
    for (const connectors::Fault& fault : std::exchange(arrival.decoded.faults, {})) {
      if (!settings_.skips_bad_records)
        throw connectors::StartAgain("the log has a row where " + fault.reason, number_);
      rejects.add(fault.reason, fault.position, fault.json);
    }
  }
  rejects.finish();
  const store::ObjectPtr source = transaction_.get(source_);
  try {
    if (source->definition->primary_key.empty()) {
      const store::WriteCounts counts = write_by_value();
      report_.rows_out += counts.inserted + counts.deleted;
    } else {
      bool has_whole_table = false;
      fill_unchanged_values(transaction_, *source, {}, arrivals_, has_whole_table, host_.context());
      if (std::ranges::any_of(arrivals_, has_faults))
        throw ConflictError("it lacks a value that an update left unchanged");
      report_.rows_out += write_upserts(transaction_, source_, arrivals_, {});
    }
  } catch (const ConflictError& conflict) {
    throw connectors::StartAgain(conflict.what(), number_);
  }
  arrivals_.clear();
  // A large transaction comes in many such parts.
  if (std::exchange(report_.strategy, Strategy::kIncremental) != Strategy::kSkipped)
    store::compact_uncommitted(transaction_, source_);
}

store::WriteCounts TableCopy::write_by_value() {
  store::TableWriter writer(transaction_, source_, TableMode::kChange, false);
  std::vector<Weight> weights;
  for (const Arrival& arrival : arrivals_) {
    auto deletes = arrival.decoded.deletes.begin();
    for (const auto& rows : arrival.decoded.rows) {
      weights.resize(rows->size());
      for (Weight& weight : weights) weight = *deletes++ ? -1 : 1;
      writer.apply(0, {*rows, weights.data()});
    }
  }
  return writer.finish();
}

void TableCopy::write_snapshot(const std::optional<connectors::TableShape>& shape,
                               const std::function<std::optional<connectors::Block>()>& next) {
  if (shape) {
    reshape_source(transaction_, source_, *shape);
    views::forget_rejects(transaction_, source_, {.has_all = true});
  }
  const store::ObjectPtr source = transaction_.get(source_);
  const connectors::Schema schema = schema_of(*source->definition, {});
  const connectors::SourceSettings settings = exact_settings(schema);
  store::TableWriter writer(transaction_, source_,
                            shape && source->contents.rows > 0 ? TableMode::kReplace : TableMode::kInsert,
                            false);
  views::RejectWriter rejects(host_.context(), transaction_, source_);
  std::mutex mutex;
  bool is_over = false;
  const auto take = [&]() -> std::optional<connectors::Block> {
    const std::scoped_lock lock(mutex);
    if (std::exchange(is_over, true)) return std::nullopt;
    std::optional<connectors::Block> block = next();
    is_over = !block;
    report_.rows_in += block ? block->records.size() : 0;
    return block;
  };
  const auto work = [&](Worker worker) {
    connectors::Decoder decoder(settings, schema, host_.context());
    while (std::optional<connectors::Block> block = take()) {
      Arrival arrival{std::move(*block)};
      arrival.decoded = decoder.decode(arrival.block);
      if (auto wanted = has_faults(arrival) ? columns_for(arrival, schema) : schema.columns;
          wanted != schema.columns)
        throw NeedsWiderColumns(number_, std::move(wanted));
      for (const connectors::Fault& fault : arrival.decoded.faults) {
        if (!settings_.skips_bad_records)
          throw InputError(fault.position + ": " + fault.reason + ", or set on_error = 'skip'");
        rejects.add(fault.reason, fault.position, fault.json);
      }
      for (const auto& rows : arrival.decoded.rows) writer.apply(worker, {*rows, insert_weights()});
    }
  };
  parallel_for(worker_count(), true, [&](Worker worker, std::size_t) {
    try {
      work(worker);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      is_over = true;
      throw;
    }
  });
  const store::WriteCounts counts = writer.finish();
  rejects.finish();
  report_.rows_out += counts.inserted + counts.deleted;
  report_.strategy = shape ? Strategy::kFull : Strategy::kIncremental;
  if (shape) store::change_key(transaction_, source_, shape->key);
}

}  // namespace deltaic::streams
