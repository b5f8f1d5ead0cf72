#include "streams/sources/store_mirror.hpp"

#include "connectors/contract/uri.hpp"
#include "sql/alter.hpp"
#include "store/rows/row_index.hpp"
#include "store/rows/row_writer.hpp"
#include "streams/sinks/change_check.hpp"
#include "streams/sources/outlived_rows.hpp"
#include "views/irreplaceable.hpp"
#include "views/view_columns.hpp"

namespace deltaic::streams {
namespace {

using TransferSort = TransferHead::Sort;

void set_append_only(store::Transaction& transaction, store::ObjectId source, bool append_only) {
  const store::ObjectPtr object = transaction.get(source);
  store::Kind kind = object->definition->kind;
  if (std::exchange(kind.as<store::Source>()->append_only, append_only) != append_only)
    sql::replace_options(transaction, *object, kind);
}

/// Lets a source take all of the rows again, of which the old key and write mode may not hold.
void make_room(store::Transaction& transaction, store::ObjectId source, const TransferHead& head,
               bool has_cursor) {
  const store::ObjectPtr before = transaction.get(source);
  const auto& columns = before->definition->columns;
  const auto lost =
      std::ranges::mismatch(columns, head.columns, {}, &store::Column::name, &store::Column::name).in1;
  if (const auto why = views::why_irreplaceable(transaction, *before); why && lost != columns.end()) {
    throw ConflictError("its original no longer has the column " + lost->name + ", and " + *why + "; " +
                        views::how_to_drop(*before));
  }
  if (before->definition->primary_key != head.key) store::change_key(transaction, source, {});
  if (before->contents.rows > 0 && (has_cursor || !head.append_only))
    set_append_only(transaction, source, false);
  transaction.set_columns(source, head.columns, before->contents.timeline.outlived != store::kNoTime);
  views::show_rearranged_columns(transaction, *before);
}

/// Adds and widens columns as an append-only original has, whose old rows are not sent again.
void follow_columns(store::Transaction& transaction, store::ObjectId source, const TransferHead& head) {
  std::vector<store::Column> columns = head.columns;
  if (std::ranges::equal(columns, transaction.get(source)->definition->types(), {}, &store::Column::type))
    return;
  for (std::size_t i = 0; i < columns.size(); ++i) columns[i].backfill = head.backfills[i];
  transaction.set_columns(source, std::move(columns), true);
}

}  // namespace

StoreMirror::StoreMirror(const connectors::SourceSettings& settings, duckdb::DatabaseInstance& duckdb)
    : settings_(settings) {
  if (connectors::is_http(settings.uri)) {
    server_.emplace(settings.uri, connectors::resolve_setting("token", settings.token));
  } else {
    folder_.emplace(settings.uri, duckdb);
  }
}

void StoreMirror::fetch(const std::optional<std::string>& cursor, TransferReader& reader) {
  const connectors::ByteConsumer consume = [&](std::string_view bytes) { reader.add(bytes); };
  if (server_) {
    server_->get(cursor ? "/changes" : "/schema",
                 {{"table", settings_.table}, {"cursor", cursor.value_or("")}}, consume);
  } else {
    folder_->read([&](const store::Transaction& transaction) {
      if (!transaction.find(sql::parse_name(settings_.table)))
        throw InputError(connectors::shown_path(settings_.uri) + " has no table or materialized view named " +
                         settings_.table);
      send_transfer(transaction, *shared_table(transaction, settings_.table), cursor, consume);
    });
  }
  if (!reader.is_complete()) throw connectors::Unreachable("the answer of " + settings_.uri + " broke off");
}

void StoreMirror::describe(store::Definition& source) {
  const auto take = [&](const TransferHead& head) {
    source.columns = head.columns;
    source.primary_key = head.key;
    source.kind.as<store::Source>()->append_only = head.append_only;
  };
  TransferReader reader(take, [](const Batch&) {});
  fetch(std::nullopt, reader);
}

RefreshReport StoreMirror::pull(Host& host, store::Transaction& transaction, store::ObjectId source,
                                std::string& cursor) {
  const store::Transaction::Savepoint before = transaction.savepoint();
  const store::ObjectPtr old = transaction.get(source);
  try {
    RefreshReport report = apply_transfer(host, transaction, source, cursor);
    has_answered_ = true;
    if (report.strategy == Strategy::kFull) check_change(host, transaction, *before);
    return report;
  } catch (const ConflictError& conflict) {
    if (old->kind().timing().expire_after == 0 || old->kind().is_append_only()) throw;
    throw ConflictError(std::string(conflict.what()) +
                        "; the original may have changed a row that has expired here, so create the source "
                        "again without expire_after");
  } catch (const connectors::Unreachable& outage) {
    // A cursor shows that the address has been right.
    if (!host.surroundings().is_following || (!has_answered_ && cursor.empty())) throw;
    transaction.roll_back_to(before);
    host.surroundings().note_outage(outage.what());
    return {};
  }
}

RefreshReport StoreMirror::apply_transfer(Host& host, store::Transaction& transaction, store::ObjectId source,
                                          std::string& cursor) {
  using WriteMode = store::TableWriter::Mode;
  TransferHead head;
  std::optional<store::TableWriter> writer;
  std::optional<OutlivedRows> outlived;
  RefreshReport report;
  const auto on_head = [&](const TransferHead& sent) {
    head = sent;
    if (head.cursor == cursor) return;
    note_expiry(transaction, source, head);
    if (head.sort == TransferSort::kChanges) {
      follow_columns(transaction, source, head);
    } else {
      make_room(transaction, source, head, !cursor.empty());
      if (transaction.get(source)->contents.timeline.outlived != store::kNoTime)
        outlived.emplace(transaction, source);
    }
    const bool only_adds =
        head.sort == TransferSort::kChanges ? head.append_only : transaction.get(source)->contents.rows == 0;
    writer.emplace(transaction, source,
                   only_adds                             ? WriteMode::kInsert
                   : head.sort == TransferSort::kChanges ? WriteMode::kChange
                                                         : WriteMode::kReplace,
                   !head.append_only);
  };
  const auto on_rows = [&](const Batch& batch) {
    host.surroundings().check_stop();
    report.rows_in += batch.size();
    if (outlived) outlived->note_sent(batch);
    writer.value().apply(0, batch);
  };
  TransferReader reader(on_head, on_rows);
  fetch(cursor, reader);
  if (!writer) return report;

  if (outlived) outlived->finish([&](Worker worker, const Batch& batch) { writer->apply(worker, batch); });
  const store::WriteCounts counts = writer->finish();
  report.rows_out = counts.inserted + counts.deleted;
  report.strategy = head.sort == TransferSort::kChanges ? Strategy::kIncremental : Strategy::kFull;
  store::change_key(transaction, source, head.key);
  set_append_only(transaction, source, head.append_only);
  const std::string original = settings_.table + " at " + connectors::shown_path(settings_.uri);
  if (reader.missed_rows() > 0) {
    host.warn(std::to_string(reader.missed_rows()) + " of the rows of " + original + " expired before " +
              transaction.get(source)->name() +
              " read them; refresh more often, or raise expire_after there");
  }
  if (head.sort == TransferSort::kAnother) {
    report.reason = original + " was created again, or restored";
    host.warn(report.reason + ", so all of it was read");
  } else if (head.sort == TransferSort::kWhole) {
    report.reason = cursor.empty() ? "it is the first read"
                                   : "its changes are no longer kept, or its columns have changed";
  }
  cursor = head.cursor;
  return report;
}

}  // namespace deltaic::streams
