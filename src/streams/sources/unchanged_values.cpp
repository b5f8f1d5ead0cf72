#include "streams/sources/unchanged_values.hpp"

#include <unordered_set>

#include <ranges>
#include "store/files/record.hpp"
#include "streams/sources/recent_notes.hpp"
#include "streams/sources/upserts.hpp"

namespace deltaic::streams {
namespace {

using PartialRow = connectors::Decoded::Partial;

struct ChangedRow {
  Arrival* arrival = nullptr;
  /// In its arrival.
  std::size_t number = 0;
  duckdb::DataChunk* chunk = nullptr;
  std::size_t index = 0;
  std::string key;
  bool deletes = false;
  const PartialRow* partial = nullptr;
  /// The delete that is the other half of its change of key.
  const ChangedRow* other_half = nullptr;

  bool lacks_values() const { return partial != nullptr && !deletes && !partial->kept.empty(); }
  bool is_doubtful() const { return partial != nullptr && !partial->claimed.empty(); }
  bool expects_row() const { return partial != nullptr && partial->expects_row; }
  bool ends_snapshot() const { return partial != nullptr && partial->ends_snapshot; }
  /// Empty if it does not name one.
  std::string change() const { return partial != nullptr ? partial->change.value_or("") : ""; }
  std::int32_t partition() const {
    return arrival->decoded.stamps.empty() ? 0 : arrival->decoded.stamps[number].partition;
  }
  const std::string& old_key() const { return other_half != nullptr ? other_half->key : key; }
};

/// The latest row of a key.
struct KeyImage {
  duckdb::DataChunk* chunk = nullptr;
  std::size_t index = 0;
  bool is_deleted = false;
};

std::vector<ChangedRow> list_changed_rows(const store::Definition& source, Arrivals& arrivals) {
  std::vector<ChangedRow> rows;
  RowEncoder keys = key_encoder(source);
  for (Arrival& arrival : arrivals) {
    const std::size_t first = rows.size();
    for (const auto& chunk : arrival.decoded.rows) {
      keys.encode(*chunk);
      for (std::size_t i = 0; i < chunk->size(); ++i) {
        const std::size_t number = rows.size() - first;
        rows.push_back(
            {&arrival, number, chunk.get(), i, std::string(keys.key(i)), arrival.decoded.deletes[number]});
      }
    }
    for (const PartialRow& partial : arrival.decoded.partials) rows[first + partial.row].partial = &partial;
  }
  return rows;
}

/// The halves may be in different partitions, and so in any order. Those that do not name their change are
/// neighbours.
void pair_halves(std::vector<ChangedRow>& rows) {
  const auto is_linked = [](const ChangedRow& row) { return row.partial != nullptr && row.partial->change; };
  std::unordered_map<std::string, const ChangedRow*> deletes;
  for (const ChangedRow& row : rows) {
    if (row.deletes && is_linked(row) && !row.partial->change->empty())
      deletes.emplace(*row.partial->change, &row);
  }
  for (ChangedRow& row : rows) {
    if (row.deletes && is_linked(row)) deletes[*row.partial->change] = &row;
    if (row.deletes) continue;
    const auto half = is_linked(row) ? deletes.find(*row.partial->change) : deletes.end();
    if (half != deletes.end()) row.other_half = half->second;
    deletes.erase("");
  }
}

/// The order of arrival, except that a create waits for its delete and for all before that in its partition.
std::vector<const ChangedRow*> deletes_before_creates(const std::vector<ChangedRow>& rows) {
  std::map<std::int32_t, std::deque<const ChangedRow*>> waiting;
  for (const ChangedRow& row : rows) waiting[row.partition()].push_back(&row);
  std::vector<const ChangedRow*> order;
  const std::function<void(const ChangedRow&)> add_up_to = [&](const ChangedRow& last) {
    for (auto& queue = waiting[last.partition()]; !queue.empty() && queue.front() <= &last;) {
      const ChangedRow* row = queue.front();
      queue.pop_front();
      if (row->other_half != nullptr && row->other_half->partition() != row->partition())
        add_up_to(*row->other_half);
      order.push_back(row);
    }
  };
  for (const ChangedRow& row : rows) add_up_to(row);
  return order;
}

/// The deletes whose create may be yet to come. In one partition it would be the next row.
std::unordered_set<const ChangedRow*> open_halves(const std::vector<ChangedRow>& rows, EarlierRows earlier) {
  std::unordered_set<const ChangedRow*> open;
  for (const ChangedRow& row : rows) {
    if (!earlier.are_from_partitions && !open.empty() && (!row.deletes || !row.change().empty())) open = {};
    if (row.deletes && !row.change().empty()) open.insert(&row);
  }
  for (const ChangedRow& row : rows) open.erase(row.other_half);
  return open;
}

/// Follows the latest row of the keys that some arrival depends on.
class KeyImages {
 public:
  KeyImages(const store::Object& source, duckdb::ClientContext& context)
      : source_(source), context_(context), notes_(source, RecentNotes::Kind::kDeletedRows) {}

  void watch(const std::string& key) { images_.try_emplace(key); }
  void read_earlier(const store::Transaction& transaction, EarlierRows earlier) {
    RowEncoder keys = key_encoder(*source_.definition);
    const auto keep = [&](duckdb::DataChunk& rows) {
      duckdb::DataChunk& copy = *stored_.emplace_back(std::make_unique<duckdb::DataChunk>());
      copy.Initialize(duckdb::Allocator::DefaultAllocator(), rows.GetTypes(), rows.size());
      rows.Copy(copy);
      keys.encode(copy);
      for (std::size_t i = 0; i < copy.size(); ++i) images_[std::string(keys.key(i))] = {&copy, i};
    };
    if (earlier.so_far == nullptr)
      return read_rows_with_keys(transaction, source_, images_,
                                 [&](const Batch& batch) { keep(batch.rows); });
    const auto watched = std::views::keys(images_);
    earlier.so_far->read(std::vector<std::string_view>(watched.begin(), watched.end()), keep);
  }

  void truncate() {
    for (auto& image : images_) image.second = {};
  }

  void apply(const ChangedRow& row, bool is_open_half, bool has_whole_table) {
    if (row.lacks_values() && !fill(row)) {
      return refuse(row, "it leaves out " + source_.definition->columns[row.partial->kept[0]].name +
                             " as unchanged, but the source has no earlier value to take; have "
                             "Debezium take a snapshot, or give the table REPLICA IDENTITY FULL");
    }
    if ((row.is_doubtful() && !finds_its_row(row)) ||
        (has_whole_table && row.expects_row() && !holds(row.key))) {
      std::string key;
      for (const std::size_t column : source_.definition->primary_key)
        key += (key.empty() ? "" : " and ") + source_.definition->columns[column].name;
      return refuse(row, std::string(row.deletes ? "it deletes a row without telling its "
                                                 : "it updates a row without telling its former ") +
                             key +
                             "; use the table's primary key as key, or give the table REPLICA IDENTITY FULL");
    }
    const auto found = images_.find(row.key);
    if (found == images_.end()) return;
    KeyImage& image = found->second;
    if (!row.deletes) image = {row.chunk, row.index};
    image.is_deleted = row.deletes;
    if (!row.deletes || image.chunk == nullptr) return;
    deleted_[&row] = image;
    if (is_open_half) to_note_[image.chunk].emplace_back(row.change(), image.index);
  }

  /// A note has the number of the source's layout, and the encoded row.
  void note_open_halves(store::Transaction& transaction) {
    std::unordered_map<std::string, std::string> added;
    RowEncoder encoder(exact_fields(source_.definition->columns.size()));
    for (const auto& [chunk, rows] : to_note_) {
      encoder.encode(*chunk);
      for (const auto& [change, index] : rows) {
        store::RecordWriter out;
        out.number(source_.contents.layouts->size() - 1);
        out.bytes(encoder.row(index));
        added[change] = out.finish();
      }
    }
    notes_.add(transaction, added);
  }

 private:
  bool fill(const ChangedRow& row) {
    if (row.other_half == nullptr && !row.change().empty()) {
      if (const auto note = notes_.find(row.change())) return fill_from_note(row, *note);
    }
    const KeyImage old = row.other_half != nullptr ? deleted_[row.other_half] : images_.at(row.key);
    if (old.chunk == nullptr || (old.is_deleted && row.other_half == nullptr)) return false;
    for (const std::size_t column : row.partial->kept) {
      const duckdb::Value value = old.chunk->GetValue(column, old.index);
      // A NULL is never left out, so the stored row is from before the column or its new name.
      if (value.IsNull()) return false;
      row.chunk->data[column].SetValue(row.index, value);
    }
    return true;
  }

  bool fill_from_note(const ChangedRow& row, std::string_view note) const {
    store::RecordReader in(note);
    const Types& types = source_.contents.layouts->at(in.number()).types;
    const char* position = in.bytes().data();
    for (std::size_t column = 0; column < types.size(); ++column) {
      duckdb::Vector old(types[column], 1);
      decode_column(&position, 1, old);
      duckdb::FlatVector::SetSize(old, 1);
      if (std::ranges::count(row.partial->kept, column) == 0) continue;
      const auto value = old.GetValue(0).DefaultTryCastAs(row.chunk->data[column].GetType());
      if (!value || value->IsNull()) return false;
      row.chunk->data[column].SetValue(row.index, *value);
    }
    return std::ranges::max(row.partial->kept) < types.size();
  }

  bool holds(const std::string& key) const {
    const KeyImage& image = images_.at(key);
    return image.chunk != nullptr && !image.is_deleted;
  }

  /// A stored NULL may be from before its column was added.
  bool finds_its_row(const ChangedRow& row) const {
    const KeyImage& old = images_.at(row.key);
    if (old.chunk == nullptr) return !row.partial->needs_row;
    const bool agrees = std::ranges::all_of(row.partial->claimed, [&](std::size_t column) {
      const duckdb::Value stored = old.chunk->GetValue(column, old.index);
      const duckdb::Value claimed = row.chunk->GetValue(column, row.index);
      return stored.IsNull() || claimed.IsNull() || duckdb::Value::NotDistinctFrom(stored, claimed);
    });
    return agrees || (old.is_deleted && !row.partial->needs_row);
  }

  void refuse(const ChangedRow& row, const std::string& reason) const {
    connectors::Decoded& decoded = row.arrival->decoded;
    const std::size_t record = row.partial->record;
    const connectors::BadRecord bad(reason, connectors::BadRecord::Cause::kMisfit);
    decoded.faults.insert(std::ranges::upper_bound(decoded.faults, record, {}, &connectors::Fault::record),
                          connectors::fault_of(row.arrival->block, record, bad, context_));
    void_row(*source_.definition, decoded, row.number, *row.chunk, row.index);
  }

  const store::Object& source_;
  duckdb::ClientContext& context_;
  RecentNotes notes_;
  store::Chunks stored_;
  std::unordered_map<std::string, KeyImage> images_;
  /// The row that each delete found.
  std::unordered_map<const ChangedRow*, KeyImage> deleted_;
  std::map<duckdb::DataChunk*, std::vector<std::pair<std::string, std::size_t>>> to_note_;
};

}  // namespace

void fill_unchanged_values(store::Transaction& transaction, const store::Object& source, EarlierRows earlier,
                           Arrivals& arrivals, bool& has_whole_table, duckdb::ClientContext& context) {
  // An update may also be for a row that was skipped, or has expired.
  const bool may_lack_rows =
      source.kind().timing().expire_after != 0 ||
      std::ranges::any_of(arrivals, [](const Arrival& arrival) { return !arrival.decoded.faults.empty(); });
  has_whole_table &= !may_lack_rows;
  if (std::ranges::all_of(arrivals, [](const Arrival& arrival) { return arrival.decoded.partials.empty(); }))
    return;
  std::vector<ChangedRow> rows = list_changed_rows(*source.definition, arrivals);
  pair_halves(rows);
  const auto open = open_halves(rows, earlier);
  KeyImages images(source, context);
  const bool checks_updates = has_whole_table || std::ranges::any_of(rows, &ChangedRow::ends_snapshot);
  for (const ChangedRow& row : rows) {
    if (row.lacks_values() || row.is_doubtful() || open.contains(&row) ||
        (checks_updates && row.expects_row()))
      images.watch(row.old_key());
  }
  images.read_earlier(transaction, earlier);
  for (const ChangedRow* row : deletes_before_creates(rows)) {
    // Rows of other partitions may be later than a truncate that they precede.
    if (!earlier.are_from_partitions &&
        std::ranges::binary_search(row->arrival->decoded.truncates, row->number))
      images.truncate();
    images.apply(*row, open.contains(row), has_whole_table);
    has_whole_table |= row->ends_snapshot() && !may_lack_rows;
  }
  images.note_open_halves(transaction);
}

bool awaits_other_half(const store::Object& source, const Arrivals& arrivals) {
  std::unordered_set<std::string_view> deletes;
  std::vector<std::string_view> creates;
  for (const Arrival& arrival : arrivals) {
    for (const PartialRow& row : arrival.decoded.partials) {
      if (!row.change || row.change->empty()) continue;
      if (arrival.decoded.deletes[row.row]) deletes.insert(*row.change);
      if (!row.kept.empty()) creates.emplace_back(*row.change);
    }
  }
  RecentNotes notes(source, RecentNotes::Kind::kDeletedRows);
  return std::ranges::any_of(
      creates, [&](std::string_view change) { return !deletes.contains(change) && !notes.find(change); });
}

}  // namespace deltaic::streams
