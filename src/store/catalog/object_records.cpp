#include "store/catalog/object_records.hpp"

#include <bit>

#include "base/varint.hpp"
#include "store/catalog/column_types.hpp"
#include "store/files/record.hpp"

namespace deltaic::store {
namespace {

void write_number(RecordWriter& out, std::uint64_t number) { out.number(number); }
std::uint64_t read_plain_number(RecordReader& in) { return in.number(); }
void write_time(RecordWriter& out, Time time) { out.number(zigzag(time)); }
Time read_time(RecordReader& in) { return unzigzag(in.number()); }

void write_time_if_any(RecordWriter& out, Time time) {
  out.number(time != kNoTime ? 1 : 0);
  if (time != kNoTime) write_time(out, time);
}

Time read_time_if_any(RecordReader& in) { return in.flag() ? read_time(in) : kNoTime; }
void write_text(RecordWriter& out, const std::string& text) { out.bytes(text); }
std::string read_text(RecordReader& in) { return in.text(); }

void write_numbers(RecordWriter& out, const std::vector<std::size_t>& numbers) {
  out.list(numbers, write_number);
}
std::vector<std::size_t> read_numbers(RecordReader& in) {
  return in.list([](RecordReader& item) -> std::size_t { return item.number(); });
}

void write_layout(RecordWriter& out, const Layout& layout) {
  out.list(layout.types, [](RecordWriter& item, const auto& type) { item.bytes(serialize_type(type)); });
  write_numbers(out, layout.ids);
}

/// Without ids, the columns have their places.
Layout read_layout(RecordReader& in) {
  const auto types = in.list([](RecordReader& item) { return deserialize_type(item.bytes()); });
  Layout layout{{types.begin(), types.end()}, read_numbers(in)};
  while (layout.ids.size() < types.size()) layout.ids.push_back(layout.ids.size());
  return layout;
}

void write_declared_index(RecordWriter& out, const DeclaredIndex& index) {
  out.bytes(index.name);
  out.number(index.is_unique ? 1 : 0);
  write_numbers(out, index.columns);
  out.list(index.expressions, write_text);
  out.number(index.comment ? 1 : 0);
  out.bytes(index.comment.value_or(""));
}

DeclaredIndex read_declared_index(RecordReader& in) {
  return {in.text(), in.flag(), read_numbers(in), in.list(read_text),
          in.flag() ? std::optional(in.text()) : std::nullopt};
}

void write_texts_by_name(RecordWriter& out, const std::map<std::string, std::string>& texts) {
  out.list(texts, [](RecordWriter& item, const auto& text) {
    item.bytes(text.first);
    item.bytes(text.second);
  });
}

std::map<std::string, std::string> read_texts_by_name(RecordReader& in) {
  const auto texts = in.list([](RecordReader& item) { return std::pair{item.text(), item.text()}; });
  return {texts.begin(), texts.end()};
}

void write_column(RecordWriter& out, const Column& column) {
  out.bytes(column.name);
  out.bytes(serialize_type(column.type));
  out.number(column.not_null ? 1 : 0);
  out.bytes(column.default_sql);
  out.bytes(column.backfill);
  out.number(column.is_untyped ? 1 : 0);
  out.bytes(column.generated_sql);
}

// The readers rely on the items of a braced list being evaluated in order.
Column read_column(RecordReader& in) {
  return {in.text(), deserialize_type(in.bytes()), in.flag(), in.text(), in.text(), in.flag(), in.text()};
}

void write_connector(RecordWriter& out, const Connector& connector) {
  out.bytes(connector.uri);
  write_texts_by_name(out, connector.settings);
  out.bytes(connector.home);
  out.number(connector.is_in_project ? 1 : 0);
  out.bytes(connector.former_uri);
}

Connector read_connector(RecordReader& in) {
  return {in.text(), read_texts_by_name(in), in.text(), in.flag(), in.text()};
}

/// Every kind has the same record, with defaults for the options that it lacks.
std::string options_record(const Kind& kind) {
  const Refreshing& refreshing = kind.refreshing();
  const Timing& timing = kind.timing();
  const auto* insert_only = kind.as<InsertOnlyView>();
  const auto* continuous = kind.as<ContinuousTable>();
  RecordWriter out;
  out.number(kind.is_append_only() ? 1 : 0);
  out.number(std::bit_cast<std::uint64_t>(refreshing.p.value_or(Refreshing::kUsualP)));
  out.number(refreshing.ivm ? 1 : 0);
  out.number(refreshing.on_commit ? 1 : 0);
  out.optional_number(kind.history().versions);
  out.optional_number(kind.history().microseconds);
  out.number(insert_only != nullptr ? static_cast<std::uint64_t>(insert_only->on_conflict) : 0);
  out.number(kind.enriched_input());
  out.list(refreshing.input_p, [](RecordWriter& item, const auto& input) {
    item.number(input.first);
    item.number(std::bit_cast<std::uint64_t>(input.second));
  });
  out.number(continuous != nullptr ? 1 : 0);
  out.bytes(timing.event_time);
  for (const Time span : {timing.lateness, timing.expire_after, refreshing.range}) write_time(out, span);
  out.number(continuous != nullptr && continuous->skips_failing_rows ? 1 : 0);
  out.number(kind.keeps_rows() ? 0 : 1);
  out.number(kind.connector() != nullptr ? 1 : 0);
  if (kind.connector() != nullptr) write_connector(out, *kind.connector());
  out.optional_number(timing.max_ahead);
  out.number(refreshing.p ? 1 : 0);
  out.number(timing.follows_clock ? 1 : 0);
  write_time(out, refreshing.every);
  if (kind.is_test()) out.number(static_cast<std::uint64_t>(kind.severity()));
  if (const auto* sequence = kind.as<Sequence>()) {
    for (const std::int64_t number :
         {sequence->start, sequence->increment, sequence->least, sequence->greatest})
      write_time(out, number);
    out.number(sequence->cycles ? 1 : 0);
    out.number(sequence->counter);
  }
  return out.finish();
}

Kind read_kind(Category category, RecordReader in) {
  const bool append_only = in.flag();
  Refreshing refreshing{.p = std::bit_cast<double>(in.number()), .ivm = in.flag(), .on_commit = in.flag()};
  const History history{in.optional_number(), in.optional_number()};
  const auto on_conflict = static_cast<OnConflict>(in.number());
  const ObjectId enriched_input = in.number();
  const auto read_input = [](RecordReader& item) {
    return std::pair{item.number(), std::bit_cast<double>(item.number())};
  };
  for (const auto& input : in.list(read_input)) refreshing.input_p.insert(input);
  const bool is_continuous = in.flag();
  Timing timing{in.text(), read_time(in), read_time(in)};
  refreshing.range = read_time(in);
  const bool skips_failing_rows = in.flag();
  const bool keeps_rows = !in.flag();
  const auto connector = in.flag() ? std::optional(read_connector(in)) : std::nullopt;
  timing.max_ahead = static_cast<Time>(in.optional_number().value_or(kOneDay));
  if (const bool is_chosen = in.flag(); !is_chosen && refreshing.p == Refreshing::kUsualP)
    refreshing.p.reset();
  timing.follows_clock = in.flag();
  refreshing.every = read_time(in);

  switch (category) {
    case Category::kTable:
      if (connector) return Source{*connector, append_only, keeps_rows, timing, history};
      return Table{append_only, timing, history};
    case Category::kMaterializedView:
      if (is_continuous) return ContinuousTable{skips_failing_rows, keeps_rows, timing, history};
      if (append_only) return InsertOnlyView{refreshing, on_conflict, enriched_input, history};
      return View{refreshing, history, static_cast<Severity>(in.number())};
    case Category::kSink:
      return Sink{connector.value_or(Connector{})};
    case Category::kSqlView:
      return SqlView{};
    case Category::kMacro:
      return Macro{};
    case Category::kType:
      return UserType{};
    case Category::kSchema:
      return Schema{};
    case Category::kSequence:
      return Sequence{read_time(in), read_time(in), read_time(in), read_time(in), in.flag(), in.number()};
    case Category::kRun:
      return FailedRun{};
    default:
      return Note{};
  }
}

void write_key(RecordWriter& out, const IndexKey& key) {
  write_numbers(out, key.column_ids);
  out.list(key.expressions, write_text);
  out.number(key.has_nulls ? 1 : 0);
}

IndexKey read_key(RecordReader& in) { return {read_numbers(in), in.list(read_text), in.flag()}; }

Definition read_definition(RecordReader& in) {
  const auto category = static_cast<Category>(in.number());
  Definition definition{.name = {in.text(), in.text()},
                        .columns = in.list(read_column),
                        .primary_key = read_numbers(in),
                        .key_is_checked = in.flag(),
                        .checks = in.list(read_text)};
  definition.kind = read_kind(category, RecordReader(in.bytes()));
  definition.sql = in.text();
  definition.dependencies = in.list(read_plain_number);
  definition.plan_notes = in.text();
  definition.indexes = in.list(read_declared_index);
  definition.implied_key = read_numbers(in);
  definition.comments = read_texts_by_name(in);
  definition.probed = in.list([](RecordReader& item) { return SharedIndex{item.number(), read_key(item)}; });
  definition.shard_key = read_numbers(in);
  definition.is_split = in.flag();
  return definition;
}

void write_blob(RecordWriter& out, const BlobRef& blob) {
  out.number(blob.id);
  out.number(blob.size);
  out.number(static_cast<std::uint64_t>(blob.kind));
}

BlobRef read_blob(RecordReader& in) { return {in.number(), in.number(), static_cast<BlobKind>(in.number())}; }

void write_position(RecordWriter& out, const Position& position) {
  out.number(position.changed_rows);
  out.number(position.next_row_id);
}

RowId read_row_id(RecordReader& in) { return static_cast<RowId>(in.number()); }
Position read_position(RecordReader& in) { return {in.number(), read_row_id(in)}; }

void write_piece(RecordWriter& out, const Piece& piece) {
  write_blob(out, piece.blob->ref());
  out.number(piece.rows);
  out.number(piece.first_row_id);
  out.number(piece.end_row_id);
  out.number(piece.layout);
}

Piece read_piece(RecordReader& in, const BlobOpener& open) {
  return {open(read_blob(in)), in.number(), read_row_id(in), read_row_id(in), in.number()};
}

void write_index(RecordWriter& out, const Index& index) {
  out.list(index.runs, [](RecordWriter& item, const RunPtr& run) {
    write_blob(item, run->blob->ref());
    item.number(run->entries);
  });
}

Index read_index(RecordReader& in, const BlobOpener& open) {
  return {in.list([&](RecordReader& item) {
    BlobPtr blob = open(read_blob(item));
    return std::make_shared<const Run>(std::move(blob), item.number());
  })};
}

void write_timeline(RecordWriter& out, const Timeline& timeline) {
  write_time(out, timeline.watermark);
  out.list(timeline.advances, [](RecordWriter& item, const Timeline::Advance& advance) {
    item.number(advance.first_row);
    write_time(item, advance.time);
  });
  write_time(out, timeline.latest_expired);
  out.number(timeline.holds_rows ? 1 : 0);
  out.number(timeline.has_dropped_rows ? 1 : 0);
}

/// The fields that format 1 lacks come after all of its own.
void write_later_fields(RecordWriter& out, const Contents& contents) {
  const Timeline& timeline = contents.timeline;
  out.list(timeline.restraints, [](RecordWriter& item, const Timeline::Restraint& restraint) {
    item.number(restraint.first_row);
    item.number(restraint.end_row);
    write_time(item, restraint.latest_tame);
    write_time(item, restraint.held_at);
  });
  out.number(timeline.rows_ahead);
  out.number(contents.grows_since);
  out.number(contents.changelog_bytes);
  out.list(contents.history, [](RecordWriter& item, const HistoryPiece& past) {
    write_piece(item, past.piece);
    item.number(past.first_death);
    item.number(past.last_death);
  });
  out.list(contents.indexes, [](RecordWriter& item, const RowIndex& index) {
    write_key(item, index.key);
    write_index(item, index.entries);
    item.number(index.end_row_id);
    item.number(index.is_shared ? 1 : 0);
    item.number(index.ceiling ? 1 : 0);
    if (index.ceiling) item.number(static_cast<std::uint64_t>(*index.ceiling));
  });
  write_index(out, contents.origins);
  if (timeline.outlived == kNoTime) return;
  out.optional_number(timeline.outlived_column);
  write_time(out, timeline.outlived);
}

void read_later_fields(RecordReader& in, Contents& contents, const BlobOpener& open) {
  Timeline& timeline = contents.timeline;
  timeline.restraints = in.list([](RecordReader& item) {
    return Timeline::Restraint{read_row_id(item), read_row_id(item), read_time(item), read_time(item)};
  });
  timeline.rows_ahead = in.number();
  contents.grows_since = in.number();
  contents.changelog_bytes = in.number();
  contents.history = in.list(
      [&](RecordReader& item) { return HistoryPiece{read_piece(item, open), item.number(), item.number()}; });
  contents.indexes = in.list([&](RecordReader& item) {
    return RowIndex{read_key(item), read_index(item, open), read_row_id(item), item.flag(),
                    item.flag() ? std::optional(static_cast<std::int64_t>(item.number())) : std::nullopt};
  });
  contents.origins = read_index(in, open);
  if (const auto column = in.optional_number()) {
    timeline.outlived_column = *column;
    timeline.outlived = read_time(in);
  }
}

Timeline read_timeline(RecordReader& in) {
  return {read_time(in),
          in.list([](RecordReader& item) { return Timeline::Advance{read_row_id(item), read_time(item)}; }),
          read_time(in), in.flag(), in.flag()};
}

std::string contents_record(const Contents& contents) {
  RecordWriter out;
  out.number(contents.rows);
  write_position(out, contents.position);
  write_position(out, contents.history_start);
  out.number(contents.history_start_version);
  out.number(contents.history_versions);
  out.list(contents.segments, [](RecordWriter& item, const Segment& segment) {
    item.number(segment.dead_rows);
    write_piece(item, segment.piece);
    item.number(segment.times ? 1 : 0);
    if (segment.times) {
      write_time(item, segment.times->least);
      write_time(item, segment.times->greatest);
    }
    item.number(segment.piece.is_full ? 1 : 0);
  });
  write_index(out, contents.dead);
  out.number(0);
  out.bytes("");
  write_timeline(out, contents.timeline);
  write_later_fields(out, contents);
  return out.finish();
}

Contents read_contents(RecordReader in, const BlobOpener& open) {
  const auto read_segment = [&](RecordReader& item) {
    const std::uint64_t dead_rows = item.number();
    Segment segment{
        read_piece(item, open), 0,
        item.flag() ? std::optional(Segment::Times{read_time(item), read_time(item)}) : std::nullopt};
    segment.piece.is_full = item.flag();
    segment.set_dead_rows(dead_rows);
    return segment;
  };
  Contents contents{.rows = in.number(),
                    .position = read_position(in),
                    .history_start = read_position(in),
                    .history_start_version = in.number(),
                    .history_versions = in.number(),
                    .segments = in.list(read_segment),
                    .dead = read_index(in, open)};
  // Format 1 has an index of whole rows here, and its greatest key. Under a key that nothing asks for, it
  // waits to be dropped.
  const Index unused = in.flag() ? read_index(in, open) : Index{};
  in.bytes();
  contents.timeline = read_timeline(in);
  read_later_fields(in, contents, open);
  if (!unused.runs.empty()) contents.indexes.push_back({.entries = unused});
  return contents;
}

std::string progress_record(const Progress& progress) {
  RecordWriter out;
  out.list(progress.cursors, [](RecordWriter& item, const InputCursor& cursor) {
    item.number(cursor.input);
    write_position(item, cursor.position);
    if (!cursor.watermark) return;
    item.number(1);
    write_time(item, *cursor.watermark);
    write_time_if_any(item, cursor.awaited);
  });
  out.list(progress.indexes, write_index);
  out.number(progress.fingerprint);
  out.bytes(progress.error);
  out.number(progress.always_stale ? 1 : 0);
  out.bytes(progress.bookmark);
  for (const double cost : {progress.costs.build_seconds_per_row, progress.costs.break_even})
    out.number(std::bit_cast<std::uint64_t>(cost));
  write_time_if_any(out, progress.refreshed_at);
  out.number(progress.due ? 1 : 0);
  if (progress.due) write_time(out, *progress.due);
  out.list(progress.results, write_index);
  return out.finish();
}

Progress read_progress(RecordReader in, const BlobOpener& open) {
  return {.cursors = in.list([](RecordReader& item) {
            return InputCursor{item.number(), read_position(item),
                               item.flag() ? std::optional(read_time(item)) : std::nullopt,
                               read_time_if_any(item)};
          }),
          .indexes = in.list([&](RecordReader& item) { return read_index(item, open); }),
          .fingerprint = in.number(),
          .error = in.text(),
          .always_stale = in.flag(),
          .bookmark = in.text(),
          .costs = {std::bit_cast<double>(in.number()), std::bit_cast<double>(in.number())},
          .refreshed_at = read_time_if_any(in),
          .due = in.flag() ? std::optional(read_time(in)) : std::nullopt,
          .results = in.list([&](RecordReader& item) { return read_index(item, open); })};
}

}  // namespace

std::string definition_record(const Object& object) {
  const Definition& definition = *object.definition;
  RecordWriter out;
  out.list(*object.contents.layouts, write_layout);
  out.number(static_cast<std::uint64_t>(definition.kind.category()));
  out.bytes(definition.name.schema);
  out.bytes(definition.name.name);
  out.list(definition.columns, write_column);
  out.list(definition.primary_key, write_number);
  out.number(definition.key_is_checked ? 1 : 0);
  out.list(definition.checks, write_text);
  out.bytes(options_record(definition.kind));
  out.bytes(definition.sql);
  out.list(definition.dependencies, write_number);
  out.bytes(definition.plan_notes);
  out.list(definition.indexes, write_declared_index);
  write_numbers(out, definition.implied_key);
  write_texts_by_name(out, definition.comments);
  out.list(definition.probed, [](RecordWriter& item, const SharedIndex& index) {
    item.number(index.object);
    write_key(item, index.key);
  });
  write_numbers(out, definition.shard_key);
  out.number(definition.is_split ? 1 : 0);
  return out.finish();
}

void write_share(RecordWriter& out, const Share& share) {
  out.number(share.rows);
  write_position(out, share.position);
  write_position(out, share.history_start);
  for (const std::uint64_t bytes :
       {share.bytes.rows, share.bytes.indexes, share.bytes.history, share.bytes.state})
    out.number(bytes);
}

Share read_share(RecordReader& in) {
  Share share{in.number(), read_position(in), read_position(in)};
  for (std::uint64_t* bytes :
       {&share.bytes.rows, &share.bytes.indexes, &share.bytes.history, &share.bytes.state})
    *bytes = in.number();
  return share;
}

std::string state_record(const Object& object) {
  RecordWriter out;
  out.number(object.created);
  out.number(object.version);
  out.bytes(contents_record(object.contents));
  out.bytes(progress_record(object.progress));
  out.number(object.reshaped);
  if (!object.contents.shares.empty()) out.list(object.contents.shares, write_share);
  return out.finish();
}

Object read_object(ObjectId id, std::string_view definition, std::string_view state, const BlobOpener& open) {
  RecordReader fixed(definition);
  auto layouts = std::make_shared<const std::vector<Layout>>(fixed.list(read_layout));
  RecordReader in(state);
  Object object{.id = id,
                .definition = std::make_shared<const Definition>(read_definition(fixed)),
                .created = in.number(),
                .version = in.number(),
                .contents = read_contents(RecordReader(in.bytes()), open),
                .progress = read_progress(RecordReader(in.bytes()), open),
                .reshaped = in.at_end() ? 0 : in.number()};
  object.contents.layouts = std::move(layouts);
  object.contents.shares = in.list(read_share);
  return object;
}

std::string change_record(const Change& change) {
  RecordWriter out;
  write_position(out, change.start);
  write_position(out, change.end);
  out.number(change.version);
  out.number(change.microseconds_since_epoch);
  out.list(change.taken, write_piece);
  out.list(change.deleted, [](RecordWriter& item, const IdList& ids) {
    item.number(ids.count);
    item.number(ids.first);
    item.number(ids.end);
    item.bytes(ids.few);
    item.number(ids.many ? 1 : 0);
    if (ids.many) write_blob(item, ids.many->ref());
  });
  if (change.moves.empty()) return out.finish();
  out.list(change.moves, [](RecordWriter& item, const Change::Move& move) {
    item.number(move.shard);
    write_position(item, move.start);
    write_position(item, move.end);
  });
  return out.finish();
}

Change read_change(std::string_view record, const BlobOpener& open) {
  RecordReader in(record);
  return {read_position(in),
          read_position(in),
          in.number(),
          in.number(),
          in.list([&](RecordReader& item) { return read_piece(item, open); }),
          in.list([&](RecordReader& item) {
            return IdList{item.number(), read_row_id(item), read_row_id(item), item.text(),
                          item.flag() ? open(read_blob(item)) : nullptr};
          }),
          in.list([](RecordReader& item) {
            return Change::Move{item.number(), read_position(item), read_position(item)};
          })};
}

std::string refreshes_record(const std::vector<RefreshEntry>& refreshes) {
  RecordWriter out;
  out.list(refreshes, [](RecordWriter& item, const RefreshEntry& entry) {
    item.bytes(entry.name);
    item.bytes(entry.strategy);
    item.bytes(entry.reason);
    item.number(entry.rows_in);
    item.number(entry.rows_out);
    item.number(std::bit_cast<std::uint64_t>(entry.seconds));
    item.number(entry.version);
    item.number(entry.microseconds_since_epoch);
  });
  return out.finish();
}

std::vector<RefreshEntry> read_refreshes(std::string_view record) {
  return RecordReader(record).list([](RecordReader& in) {
    return RefreshEntry{in.text(),   in.text(),   in.text(),
                        in.number(), in.number(), std::bit_cast<double>(in.number()),
                        in.number(), in.number()};
  });
}

std::string garbage_record(const Garbage& garbage) {
  RecordWriter out;
  out.number(garbage.sequence);
  out.list(garbage.blobs, write_blob);
  out.list(garbage.history, [](RecordWriter& item, const Garbage::History& history) {
    item.number(history.object);
    item.number(history.below_changed_rows);
  });
  return out.finish();
}

Garbage read_garbage(std::string_view record) {
  RecordReader in(record);
  return {in.number(), in.list(read_blob),
          in.list([](RecordReader& item) { return Garbage::History{item.number(), item.number()}; })};
}

}  // namespace deltaic::store
