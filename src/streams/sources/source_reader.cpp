#include "streams/sources/source_reader.hpp"

#include "connectors/contract/uri.hpp"
#include "connectors/files/file_bookmark.hpp"
#include "connectors/files/listing.hpp"
#include "store/rows/event_time.hpp"
#include "store/rows/net_change.hpp"
#include "streams/host/open.hpp"
#include "streams/sources/appends.hpp"
#include "streams/sources/file_writer.hpp"
#include "streams/sources/missed_deletes.hpp"
#include "streams/sources/pace.hpp"
#include "streams/sources/split_sources.hpp"
#include "streams/sources/upserts.hpp"

namespace deltaic::streams {
namespace {

using SourceMode = connectors::SourceSettings::Mode;

std::uint64_t count_records(const Arrivals& arrivals) {
  std::uint64_t records = 0;
  for (const Arrival& arrival : arrivals) {
    records += arrival.decoded.faults.size();
    for (const auto& rows : arrival.decoded.rows) records += rows->size();
  }
  return records;
}

}  // namespace

std::string input_bookmark(const store::Object& source) {
  const store::Connector& connector = *source.kind().connector();
  const SourceState state = SourceState::of(source);
  const std::string& bookmark = state.bookmark;
  const auto settings = connectors::SourceSettings::of(*source.definition);
  if (settings.is_plugged()) return bookmark;
  if (settings.mode != SourceMode::kAppend) return state.mirrored_with.empty() ? "" : bookmark;
  if (connector.former_uri.empty() || connectors::is_kafka(connector.uri)) return bookmark;
  const bool has_key = !source.definition->primary_key.empty();
  const auto rows =
      has_key ? source.contents.rows : static_cast<std::uint64_t>(source.contents.position.next_row_id);
  return connectors::upgrade_file_bookmark(bookmark, connector.former_uri, rows);
}

SourceReader::SourceReader(Host& host, const store::Object& source)
    : host_(host),
      id_(source.id),
      connector_(*source.kind().connector()),
      settings_(connectors::SourceSettings::of(*source.definition)) {}

bool SourceReader::serves(const store::Definition& source) const {
  return *source.kind.connector() == connector_ &&
         (source.sql.empty()
              ? settings_.declared.empty()
              : std::ranges::equal(settings_.declared, source.columns, {}, {}, &store::Column::name));
}

SourceReader::Round SourceReader::read(store::Transaction& transaction, bool looks) {
  SourceState state = SourceState::of(*transaction.get(id_));
  const store::Transaction::Savepoint before = transaction.savepoint();
  const bool has_answered = !state.bookmark.empty();
  try {
    Round round = read_round(transaction, state, looks);
    state.has_been_read |= round.is_at_end;
    state.save(transaction, id_);
    if (round.report.strategy == Strategy::kSkipped) round.report.reason = "nothing new to read";
    return round;
  } catch (const connectors::Unreachable& outage) {
    input_.reset();
    if (!host_.surroundings().is_following || !has_answered ||
        !(settings_.is_plugged() || settings_.reads_objects()))
      throw;
    transaction.roll_back_to(before);
    host_.surroundings().note_outage(outage.what());
    return {};
  } catch (...) {
    input_.reset();
    throw;
  }
}

SourceReader::Round SourceReader::read_round(store::Transaction& transaction, SourceState& state,
                                             bool looks) {
  if (transaction.get(id_)->is_on_shards()) return read_on_shards(transaction, state, looks);
  if (settings_.format == connectors::InputFormat::kStore) return pull_from_store(transaction, state);
  if (settings_.mode != SourceMode::kAppend)
    return settings_.is_plugged() ? pull_from_plugin(transaction, state, looks) : mirror(transaction, state);
  Round round = read_on(transaction, state, looks);
  while (input_ && !input_->is_at_a_commit()) {
    const RefreshReport before = round.report;
    round = read_on(transaction, state, false);
    round.report.rows_in += before.rows_in;
    round.report.rows_out += before.rows_out;
    if (round.report.rows_in > 0) round.report.strategy = Strategy::kIncremental;
  }
  return round;
}

SourceReader::Round SourceReader::read_on_shards(store::Transaction& transaction, SourceState& state,
                                                 bool looks) {
  const store::ObjectPtr before = transaction.get(id_);
  if (connectors::is_pipe(settings_.uri))
    throw InputError("the shards cannot read a pipe; leave out shard_key");
  const bool reopens = !input_ || state.bookmark != bookmark_;
  if (reopens) input_ = connectors::open_input(settings_, input_bookmark(*before), host_.surroundings());
  if (reopens || looks) input_->look();
  if (settings_.mode == SourceMode::kMirror &&
      std::exchange(state.mirrored_with, manner(*before)) != manner(*before))
    input_->start_over();
  const connectors::ReplacedFiles replaced = input_->take_replaced_files();
  state.latest.resize(std::max(state.latest.size(), input_->partitions()), store::kNoTime);
  last_heard_.resize(state.latest.size(), std::chrono::steady_clock::now());
  views::forget_rejects(transaction, id_, replaced.rejects);

  Round round;
  std::uint64_t rows_ahead = 0;
  // A replaced file's old rows go in the commit in which its new ones come.
  for (store::FileSet gone = replaced.rows;; gone = {}) {
    const Shards::Read read =
        shards_of(transaction).read_source(host_, transaction, id_, *input_, gone, state);
    round.report.rows_in += read.records;
    rows_ahead += read.rows_ahead;
    for (const std::size_t partition : read.partitions)
      last_heard_[partition] = std::chrono::steady_clock::now();
    round.is_at_end = input_->backlog().bytes + input_->backlog().messages == 0;
    if (round.is_at_end || replaced.rows.empty()) break;
  }
  bookmark_ = state.bookmark = input_->bookmark();
  state.lag_bytes = input_->backlog().bytes;
  state.lag_messages = input_->backlog().messages;
  round.report.rows_out =
      transaction.get(id_)->contents.position.changed_rows - before->contents.position.changed_rows;
  if (round.report.rows_in + round.report.rows_out > 0) round.report.strategy = Strategy::kIncremental;
  store::pass_time(transaction, *before, store::kNoTime, rows_ahead);
  // Files that are yet to be read may have any time.
  raise_watermark(transaction, state, store::kNoTime, round.is_at_end);
  return round;
}

std::string SourceReader::manner(const store::Object& source) const {
  std::string text = "(" + source.definition->sql + ")";
  for (const auto& [name, value] : connector_.settings) text += " " + name + "=" + value;
  return text;
}

SourceReader::Round SourceReader::pull_from_plugin(store::Transaction& transaction, SourceState& state,
                                                   bool looks) {
  if (!plugin_mirror_) plugin_mirror_.emplace(host_, id_, settings_);
  Round round;
  round.is_at_end = plugin_mirror_->pull(transaction, state.bookmark, looks, round.report);
  state.lag_messages = plugin_mirror_->backlog().messages;
  return round;
}

SourceReader::Round SourceReader::read_on(store::Transaction& transaction, SourceState& state, bool looks) {
  connectors::Surroundings& surroundings = host_.surroundings();
  const bool reopens = !input_ || state.bookmark != bookmark_;
  if (reopens)
    input_ = connectors::open_input(settings_, input_bookmark(*transaction.get(id_)), surroundings);
  if (reopens || looks) {
    input_->look();
    const connectors::Schema schema = schema_of(*transaction.get(id_)->definition, state.spellings);
    const bool has_late_rows =
        !schema.event_time.empty() && !surroundings.is_final && is_stream(transaction, id_);
    holds_ = has_late_rows ? FileHolds(*input_, settings_, schema, host_.context()) : FileHolds();
  }
  const connectors::ReplacedFiles replaced = input_->take_replaced_files();
  if (!replaced.rows.empty()) {
    const std::optional<Round> round = revise(transaction, state, *input_, replaced);
    if (!round) input_.reset();
    bookmark_ = state.bookmark;
    return round ? *round : read_on(transaction, state, true);
  }
  if (input_->backlog().bytes + input_->backlog().messages > 0) transaction.prepare_to_write();
  views::forget_rejects(transaction, id_, replaced.rejects);

  views::RejectWriter rejects(host_.context(), transaction, id_);
  auto [arrivals, is_at_end, spared] =
      Intake(host_, transaction, id_, settings_, state.spellings).take(*input_, rejects);
  state.latest.resize(std::max(state.latest.size(), input_->partitions()), store::kNoTime);
  last_heard_.resize(state.latest.size(), std::chrono::steady_clock::now());
  const bool may_have_missed_deletes = input_->may_have_missed_deletes();
  bookmark_ = state.bookmark = input_->bookmark();
  state.lag_bytes = input_->backlog().bytes;
  state.lag_messages = input_->backlog().messages;
  rejects.finish();
  Round round{{.rows_in = count_records(arrivals)}, is_at_end};
  if (round.report.rows_in > 0) round.report.strategy = Strategy::kIncremental;
  for (const Arrival& arrival : arrivals) {
    if (!arrival.decoded.rows.empty())
      last_heard_[arrival.block.partition] = std::chrono::steady_clock::now();
  }

  const store::ObjectPtr source = transaction.get(id_);
  if (source->definition->primary_key.empty()) {
    // Nothing in an input that is complete can be late.
    const Appended appended =
        append_arrivals(transaction, id_, arrivals, state.latest, [&](const connectors::Block& block) {
          const store::Time first = surroundings.is_final ? store::kNoTime : holds_.after(block);
          return first == store::kEndOfTime ? first : store::watermark_after(first, source->kind().timing());
        });
    round.report.rows_out = appended.rows;
    raise_watermark(transaction, state, appended.watermark, is_at_end);
  } else if (round.report.rows_in > 0 && (connectors::is_kafka(settings_.uri) || settings_.is_plugged())) {
    round.report.rows_out = write_upserts(transaction, id_, arrivals, spared);
  } else if (round.report.rows_in > 0) {
    const auto writer = write_files(transaction, id_, settings_, state, replaced.rows);
    for (const Arrival& arrival : arrivals) writer->add(arrival);
    const store::WriteCounts counts = writer->finish();
    round.report.rows_out = counts.inserted + counts.deleted;
  }
  if (may_have_missed_deletes) {
    round.report.rows_out += apply_missed_deletes(host_, transaction, id_, settings_, state.spellings);
    if (round.report.rows_out > 0) round.report.strategy = Strategy::kIncremental;
  }
  return round;
}

void SourceReader::raise_watermark(store::Transaction& transaction, const SourceState& state,
                                   store::Time reached, bool is_at_end) const {
  const store::ObjectPtr source = transaction.get(id_);
  if (!store::time_column(*source->definition)) return;
  if (host_.surroundings().is_final)
    return store::advance_watermark(transaction, id_, is_at_end ? store::kEndOfTime : store::kNoTime);
  if (!is_at_end && state.latest.size() == 1) return store::advance_watermark(transaction, id_, reached);
  store::Time least = std::ranges::max(state.latest);
  for (std::size_t i = 0; i < input_->partitions(); ++i) {
    if (!is_idle(i)) least = std::min(least, state.latest[i]);
  }
  store::advance_watermark(transaction, id_, store::watermark_after(least, source->kind().timing()));
}

bool SourceReader::is_idle(std::size_t partition) const {
  return settings_.idle_timeout && input_->is_drained(partition) &&
         std::chrono::steady_clock::now() - last_heard_[partition] >=
             std::chrono::microseconds(*settings_.idle_timeout);
}

bool SourceReader::is_idle() const {
  for (std::size_t i = 0; input_ && i < input_->partitions(); ++i) {
    if (!is_idle(i)) return false;
  }
  return input_ != nullptr;
}

std::optional<std::size_t> SourceReader::quiet_partition(const store::Object& source) const {
  const std::vector<store::Time> latest = SourceState::of(source).latest;
  if (!input_ || latest.size() != input_->partitions() || latest.empty()) return std::nullopt;
  const auto [least, greatest] = std::ranges::minmax_element(latest);
  const auto partition = static_cast<std::size_t>(least - latest.begin());
  return *least < *greatest && input_->is_drained(partition) ? std::optional(partition) : std::nullopt;
}

SourceReader::Round SourceReader::pull_from_store(store::Transaction& transaction, SourceState& state) {
  if (!other_store_) other_store_.emplace(settings_, *host_.context().db);
  const store::RowId first = transaction.get(id_)->contents.position.next_row_id;
  Round round{other_store_->pull(host_, transaction, id_, state.bookmark)};
  const store::ObjectPtr source = transaction.get(id_);
  if (!host_.surroundings().is_final || !store::time_column(*source->definition)) return round;
  transaction.edit_contents(id_, [&](store::Contents& contents) {
    auto& restraints = contents.timeline.restraints;
    std::erase_if(restraints, [&](const auto& restraint) { return restraint.first_row >= first; });
    store::restrain(contents.timeline,
                    {first, contents.position.next_row_id, store::kEndOfTime, store::kNoTime},
                    store::first_unread_row(transaction, *source));
  });
  store::advance_watermark(transaction, id_, store::kEndOfTime);
  return round;
}

SourceReader::Round SourceReader::mirror(store::Transaction& transaction, SourceState& state) {
  if (state.has_been_read && connectors::is_pipe(settings_.uri)) return {};
  const store::Transaction::Savepoint before = transaction.savepoint();
  const store::ObjectPtr source = transaction.get(id_);
  std::string manner = this->manner(*source);
  const bool must_stay = settings_.mode == SourceMode::kFixed && state.has_been_read;
  std::optional<Round> round;
  while (!round) {
    const auto input = connectors::open_input(settings_, input_bookmark(*source), host_.surroundings());
    input->look();
    connectors::ReplacedFiles replaced = input->take_replaced_files();
    if (manner == state.mirrored_with && input->backlog().bytes == 0 && replaced.rows.empty()) {
      state.bookmark = input->bookmark();
      return {};
    }
    // A change event builds on those before it.
    if (manner != state.mirrored_with || must_stay ||
        settings_.format == connectors::InputFormat::kDebezium) {
      input->start_over();
      replaced = input->take_replaced_files();
    }
    round = revise(transaction, state, *input, replaced);
  }
  state.mirrored_with = std::move(manner);
  if (!must_stay) return *round;
  const store::ObjectPtr after = transaction.get(id_);
  if (store::net_change(transaction, *after, source->contents.position, store::all_columns(*after)).next()) {
    throw ConflictError(connectors::shown_path(settings_.uri) +
                        " has changed since rows were joined with it; put it back, or start again with a new "
                        "checkpoint or source");
  }
  // The same rows may be in other files.
  transaction.roll_back_to(before);
  round->report.rows_out = 0;
  return *round;
}

std::optional<SourceReader::Round> SourceReader::revise(store::Transaction& transaction, SourceState& state,
                                                        connectors::Input& input,
                                                        const connectors::ReplacedFiles& replaced) {
  transaction.prepare_to_write();
  const store::ObjectPtr source = transaction.get(id_);
  Intake intake(host_, transaction, id_, settings_, state.spellings);
  views::RejectWriter rejects(host_.context(), transaction, id_);
  const auto writer = write_files(transaction, id_, settings_, state, replaced.rows);
  Round round{{.strategy = Strategy::kIncremental}};
  if (replaced.rows.has_all)
    round.report = {.strategy = Strategy::kFull, .reason = "all its files were read"};
  for (bool is_at_end = false; !is_at_end;) {
    const Intake::Taken taken = intake.take(input, rejects);
    if (transaction.get(id_)->definition->columns != source->definition->columns) return std::nullopt;
    is_at_end = taken.is_at_end;
    round.report.rows_in += count_records(taken.arrivals);
    for (const Arrival& arrival : taken.arrivals) writer->add(arrival);
  }
  state.bookmark = input.bookmark();
  state.lag_bytes = 0;
  const store::WriteCounts counts = writer->finish();
  round.report.rows_out = counts.inserted + counts.deleted;
  views::forget_rejects(transaction, id_, replaced.rejects);
  rejects.finish();
  return round;
}

}  // namespace deltaic::streams
