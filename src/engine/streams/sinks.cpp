#include "engine/streams/sinks.hpp"

#include <set>

#include "connectors/files/listing.hpp"
#include "connectors/uri.hpp"
#include "sql/definitions.hpp"
#include "sql/options.hpp"
#include "store/net_change.hpp"
#include "store/passing_rows.hpp"
#include "store/scan.hpp"
#include "zset/plain_rows.hpp"

namespace deltaic::engine {
namespace {

using connectors::SinkSettings;

/// Why a sink cannot write this input, or empty.
std::string obstacle_to(const store::Definition& sink, const store::Object& input) {
  const SinkSettings settings = SinkSettings::of(sink);
  const store::Options& options = input.definition->options;
  for (const std::string& column : settings.key) {
    if (!input.definition->find_column(column))
      return "its key names " + column + ", which " + input.name() + " does not have";
  }
  const char* added = settings.has_weights ? "_weight" : "_deleted";
  if ((settings.has_weights || !settings.key.empty()) && input.definition->find_column(added))
    return input.name() + " has a column named " + added;
  if (options.expire_after != 0 && !options.append_only)
    return "rows that expire from " + input.name() + " leave no history; let the sink read a view of it";
  return {};
}

/// Rows that a sink wrote where its own source reads would go round for ever.
void refuse_loop(const store::Transaction& transaction, const std::string& uri, store::ObjectId input) {
  const auto place = [](const std::string& of) {
    return connectors::is_kafka(of) ? of : connectors::shown_path(of);
  };
  std::set<store::ObjectId> seen{input};
  for (std::vector<store::ObjectId> left{input}; !left.empty();) {
    const store::ObjectPtr object = transaction.get(left.back());
    left.pop_back();
    const auto& source = object->definition->options.connector;
    if (source && connectors::would_list(source->uri, uri)) {
      throw QueryError("a sink cannot write to " + place(uri) + ", since its source " + object->name() +
                       " would read those rows again; name another place");
    }
    for (const store::ObjectId id : object->definition->dependencies) {
      if (seen.insert(id).second) left.push_back(id);
    }
  }
}

bool writes_the_same(const store::Definition& before, const store::Definition& after) {
  const auto essence = [](const store::Definition& sink) {
    SinkSettings settings = SinkSettings::of(sink);
    const std::string place =
        connectors::is_kafka(settings.uri) ? "topic " + connectors::stream_name(settings.uri) : settings.uri;
    const bool is_csv = settings.is_csv && settings.uri != connectors::kStandardStream;
    return std::tuple(place, is_csv, settings.key, settings.has_weights, settings.kafka["transactional.id"],
                      sink.dependencies);
  };
  return essence(before) == essence(after);
}

}  // namespace

void create_sink(Session& session, store::Transaction& transaction, const sql::CreateConnector& statement) {
  const store::ObjectPtr existing = transaction.find(statement.name, store::ObjectKind::kSink);
  if (existing && statement.if_not_exists) return;
  if (existing && !statement.or_replace)
    throw QueryError("the sink " + existing->name() + " already exists; use CREATE OR REPLACE");
  const store::ObjectPtr input = sql::require_rows(transaction, statement.input.value());
  store::Definition sink{
      .kind = store::ObjectKind::kSink, .name = statement.name, .dependencies = {input->id}};
  sink.options = {.append_only = true,
                  .connector = store::Connector{connectors::absolute_uri(statement.uri)}};
  for (const sql::Option& option : statement.options)
    sql::set_option(sink.options, sink.name, sink.kind, option);

  refuse_loop(transaction, sink.options.connector->uri, input->id);
  auto& settings = sink.options.connector->settings;
  const bool only_grows =
      input->definition->options.append_only || (input->kind() == store::ObjectKind::kMaterializedView &&
                                                 session.views().explain(transaction, input->id).only_grows);
  if (!settings.contains("key") && !only_grows) settings.try_emplace("weights", "true");
  if (const std::string obstacle = obstacle_to(sink, *input); !obstacle.empty())
    throw QueryError(sink.name.to_string() + ": " + obstacle);
  if (existing && writes_the_same(*existing->definition, sink)) {
    return transaction.edit_definition(existing->id,
                                       [&](store::Definition& definition) { definition = sink; });
  }
  if (existing) transaction.drop(existing->id);
  transaction.edit_progress(transaction.create(std::move(sink)),
                            [&](store::Progress& progress) { progress.cursors = {{input->id}}; });
}

void check_sinks(const store::Transaction& transaction, const store::Snapshot& before) {
  for (const auto& [id, sink] : transaction.objects()) {
    if (sink->kind() != store::ObjectKind::kSink) continue;
    const store::InputCursor& cursor = sink->progress.cursors.front();
    const store::ObjectPtr input = transaction.get(sink->definition->dependencies.front());
    const auto old = before.objects.find(input->id);
    if (old != before.objects.end() && old->second->definition == input->definition &&
        input->id == cursor.input)
      continue;
    const bool has_lost_place = cursor.position != store::Position{} &&
                                !input->definition->options.append_only &&
                                !input->has_history_since(cursor.position);
    const std::string obstacle = input->id != cursor.input || has_lost_place
                                     ? "it could not take back the rows that it has written"
                                     : obstacle_to(*sink->definition, *input);
    if (!obstacle.empty())
      throw ConflictError("this change would break the sink " + sink->name() + ": " + obstacle +
                          "; drop that first");
  }
}

OwedRows::OwedRows(const store::Transaction& transaction, const store::Object& sink)
    : transaction_(transaction),
      input_(transaction.get(sink.progress.cursors.front().input)),
      cursor_(sink.progress.cursors.front().position),
      types_(input_->definition->types()) {
  const SinkSettings settings = SinkSettings::of(*sink.definition);
  has_weights_ = settings.has_weights;
  for (const store::Column& column : input_->definition->columns) names_.push_back(column.name);
  for (const std::string& column : settings.key)
    key_.push_back(input_->definition->find_column(column).value());
  if (!has_weights_) return;
  names_.emplace_back("_weight");
  types_.emplace_back(duckdb::LogicalType::BIGINT);
}

store::Position OwedRows::stop_after(std::uint64_t rows) const {
  const store::Position& end = input_->contents.position;
  if (!input_->definition->options.append_only ||
      static_cast<std::uint64_t>(end.next_row_id - cursor_.next_row_id) <= rows)
    return end;
  return {cursor_.changed_rows + rows, cursor_.next_row_id + static_cast<store::RowId>(rows)};
}

std::uint64_t OwedRows::read(const store::Position& stop,
                             const std::function<void(duckdb::DataChunk&, bool)>& consume) const {
  std::uint64_t count = 0;
  const auto counting = [&](bool deletes) {
    return [&, deletes](duckdb::DataChunk& rows) {
      transaction_.check_interrupt();
      count += rows.size();
      consume(rows, deletes);
    };
  };
  // What leaves an append-only input has only expired.
  const bool is_append_only = input_->definition->options.append_only;
  if (!is_append_only && stop != input_->contents.position)
    throw ConflictError(input_->name() + " changes at every commit, so no sink can catch up with it");
  const bool has_deletes =
      !is_append_only && cursor_ != store::Position{} && input_->has_deletes_since(cursor_);
  if (has_deletes && !has_weights_ && key_.empty())
    throw ConflictError(
        "rows have left " + input_->name() +
        ", which plain rows cannot say; replace the sink with one that has a key, or weights = true");
  if (has_deletes && !key_.empty()) read_gone_keys(counting(true));
  if (has_deletes || (has_weights_ && !is_append_only)) {
    read_netted(counting(false));
    return count;
  }
  store::Scan scan(transaction_.storage(), *input_, store::all_columns(*input_));
  scan.add_current_rows({cursor_.next_row_id, stop.next_row_id});
  scan.read_in_order([&](duckdb::DataChunk& rows) {
    counting(false)(has_weights_ ? *with_weights({rows, insert_weights()}) : rows);
  });
  return count;
}

void OwedRows::read_gone_keys(const std::function<void(duckdb::DataChunk&)>& consume) const {
  store::SortedRows keys = store::net_change(transaction_, *input_, cursor_, key_, true);
  while (const auto batch = keys.next()) {
    for_each_copy(*batch, -1, [&](duckdb::DataChunk& gone) {
      duckdb::DataChunk rows;
      for (const duckdb::LogicalType& type : types_)
        rows.data.emplace_back(duckdb::Value(type), duckdb::count_t(gone.size()));
      for (std::size_t i = 0; i < key_.size(); ++i) rows.data[key_[i]].Reference(gone.data[i]);
      rows.SetCardinalityUnsafe(gone.size());
      consume(rows);
    });
  }
}

void OwedRows::read_netted(const std::function<void(duckdb::DataChunk&)>& consume) const {
  const auto since = cursor_ == store::Position{} ? std::nullopt : std::optional(cursor_);
  store::SortedRows changes =
      store::net_change(transaction_, *input_, since, store::all_columns(*input_), true);
  if (!has_weights_) {
    while (const auto batch = changes.next()) for_each_copy(*batch, 1, consume);
    return;
  }
  static constexpr std::array<std::uint32_t, kBatchRows> kOnePlace{};
  store::RowSorter later(transaction_.blobs(), input_->definition->types());
  while (const auto batch = changes.next()) {
    const auto is_added = [&](std::size_t row) { return batch->weights[row] > 0; };
    send_rows_if(0, *batch, std::not_fn(is_added),
                 [&](Worker, const Batch& rows) { consume(*with_weights(rows)); });
    send_rows_if(0, *batch, is_added, [&](Worker, const Batch& rows) {
      since ? later.add(0, rows, kOnePlace.data()) : consume(*with_weights(rows));
    });
  }
  store::SortedRows added = later.finish();
  while (const auto batch = added.next()) consume(*with_weights(*batch));
}

void move_cursor(store::Transaction& transaction, store::ObjectId sink, const store::Position& to) {
  transaction.edit_progress(sink, [&](store::Progress& progress) { progress.cursors.front().position = to; });
  const store::ObjectPtr input = transaction.get(transaction.get(sink)->progress.cursors.front().input);
  if (!input->definition->options.keeps_rows) store::release_rows(transaction, input->id);
}

}  // namespace deltaic::engine
