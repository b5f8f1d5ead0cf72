// The rows of a source of files with a key.
//
// Rule: of the versions that the files have of a key, the last counts: by `order_by`, then by the name of the
// file, then by its place in that. A delete is a version too, and a truncate voids the files before its own.
// State: the versions that do not count, at most about one for each key and file (see superseded.hpp).
// Cost: a look-up for each key of the new or replaced rows.
#include "streams/sources/keyed_writer.hpp"

#include <deque>
#include <duckdb/common/vector/flat_vector.hpp>
#include "base/hash.hpp"
#include "connectors/files/listing.hpp"
#include "store/rows/origin_writer.hpp"
#include "store/rows/row_finder.hpp"
#include "streams/sources/superseded.hpp"

namespace deltaic::streams {
namespace {

/// Where a version of a key is. Among those from one file, a later place is a later record.
enum class Shelf : std::uint8_t { kSuperseded, kDeleted, kCurrent, kNew };
constexpr std::size_t kStoredShelves = 3;

/// What one file says about one key.
struct KeyVersion {
  const store::Origin* origin = nullptr;
  /// In the source's `RowFormat`.
  std::string_view row;
  /// Its value of `order_by`. NULL is empty, and so the least.
  std::string_view order;
  Shelf shelf = Shelf::kNew;
  /// Its id, or its number among the new rows.
  std::int64_t id = 0;
  bool deletes = false;
};

auto rank_of(const store::Origin& origin) { return std::tie(origin.name, origin.file); }

bool is_later(const KeyVersion& a, const KeyVersion& b) {
  if (a.order != b.order) return a.order > b.order;
  if (a.origin->file != b.origin->file) return rank_of(*a.origin) > rank_of(*b.origin);
  return std::tie(a.shelf, a.id) > std::tie(b.shelf, b.id);
}

class KeyedWriter final : public FileWriter {
 public:
  KeyedWriter(store::Transaction& transaction, store::ObjectId source,
              const connectors::SourceSettings& settings, SourceState& state, store::FileSet replaced)
      : transaction_(transaction),
        source_(transaction.get(source)),
        truncating_(state.truncating_files),
        replaced_(std::move(replaced)),
        // One file has no earlier ones to fall back on, and no later ones can come before it.
        keeps_superseded_(!connectors::names_one_file(settings.uri) ||
                          settings.on_replace == connectors::SourceSettings::OnReplace::kReplace),
        format_(*source_->definition),
        encoder_(format_.encoder()),
        sorter_(transaction.blobs()) {
    visits_all_ =
        std::erase_if(truncating_, [&](const auto& file) { return replaced_.contains(file.file); }) > 0;
    if (settings.order_by.empty()) return;
    order_column_ = source_->definition->find_column(settings.order_by).value();
    duckdb::DataChunk null;
    null.data.emplace_back(duckdb::Value(source_->definition->columns[*order_column_].type),
                           duckdb::count_t(1));
    null.SetCardinalityUnsafe(1);
    RowEncoder encoder(exact_fields(1));
    encoder.encode(null);
    null_order_ = encoder.row(0);
  }

  void add(const Arrival& arrival) override {
    const connectors::Decoded& decoded = arrival.decoded;
    const store::Origin& origin = arrival.block.file;
    origins_.try_emplace(origin.file, origin);
    if (!decoded.truncates.empty())
      note_truncate(origin, count_ + static_cast<std::int64_t>(decoded.truncates.back()));
    std::size_t number = 0;
    for (const auto& rows : decoded.rows) {
      encoder_.encode(*rows);
      const duckdb::Vector& key = rows->data[source_->definition->primary_key[0]];
      for (std::size_t row = 0; row < rows->size(); ++row, ++number, ++count_) {
        const bool deletes = decoded.deletes[number];
        if (!deletes || !duckdb::FlatVector::IsNull(key, row))
          sort(row, {origin.file, count_, deletes ? 1U : 0U});
      }
    }
  }

  store::WriteCounts finish() override {
    open_shelves();
    if (!truncating_.empty()) last_truncating_ = &*std::ranges::max_element(truncating_, {}, rank_of);
    Cursor cursor(sorter_.finish());
    std::string_view last_key;
    for (cursor.seek(0); cursor.valid(); cursor.next()) {
      const std::string_view bytes = cursor.entry().bytes;
      const std::string_view key = format_.key_of(bytes);
      const std::string_view row = bytes.substr(key.size() + sizeof(Stamp));
      if (std::exchange(last_key, key) != key) {
        if (keys_.size() == kBatchRows) settle_keys();
        versions_[keys_.size()].clear();
        keys_.push_back(row);
      }
      take_new(load<Stamp>(key.data() + key.size()), row, versions_[keys_.size() - 1]);
    }
    settle_keys();
    for (const Shelf shelf : {Shelf::kSuperseded, Shelf::kDeleted}) {
      if (table(shelf)) table(shelf)->writer.finish();
    }
    return table(Shelf::kCurrent)->writer.finish();
  }

 private:
  /// An entry is the key, then this, then the row.
  struct Stamp {
    /// Zero for a stored row, which is there only so that its key is looked at.
    store::FileNumber file = 0;
    std::int64_t number = 0;
    std::uint64_t deletes = 0;
  };

  struct Table {
    Table(store::Transaction& transaction, store::ObjectId id)
        : writer(transaction, id), origins(writer.object().contents) {}

    store::OriginWriter writer;
    store::OriginFinder origins;
    std::optional<store::RowFinder> finder;
  };

  std::optional<Table>& table(Shelf shelf) { return tables_.at(static_cast<std::size_t>(shelf)); }

  void open_side_table(Shelf shelf, bool creates) {
    const sql::SideTable side = kSupersededTables.at(static_cast<std::size_t>(shelf));
    if (const store::ObjectPtr found = superseded_table(transaction_, source_->id, side, creates))
      table(shelf).emplace(transaction_, found->id);
  }

  /// A truncate ends all that its own file has said so far. The earlier files stay, in case it is taken back.
  void note_truncate(const store::Origin& origin, std::int64_t number) {
    truncated_at_[origin.file] = number;
    replaced_.files.insert(origin.file);
    if (std::ranges::count(truncating_, origin) == 0) truncating_.push_back(origin);
    visits_all_ = true;
  }

  void sort(std::size_t row, const Stamp& stamp) {
    entry_.assign(encoder_.key(row))
        .append(reinterpret_cast<const char*>(&stamp), sizeof stamp)
        .append(encoder_.row(row));
    sorter_.add(0, {hash32(encoder_.key(row)), entry_, 1});
  }

  /// Also has the keys of the rows that go looked at.
  void open_shelves() {
    table(Shelf::kCurrent).emplace(transaction_, source_->id);
    for (const Shelf shelf : {Shelf::kSuperseded, Shelf::kDeleted}) open_side_table(shelf, false);
    for (const Shelf shelf : {Shelf::kSuperseded, Shelf::kDeleted, Shelf::kCurrent}) {
      if (!table(shelf)) continue;
      store::OriginWriter& writer = table(shelf)->writer;
      if (writer.object().contents.rows == 0) continue;
      table(shelf)->finder.emplace(writer.object(), format_);
      if (shelf != Shelf::kCurrent) writer.erase_files(replaced_);
      // No row takes the place of one that did not count.
      if (shelf == Shelf::kSuperseded && !visits_all_) continue;
      store::read_rows_from(transaction_, transaction_.get(writer.object().id),
                            visits_all_ ? store::FileSet{.has_all = true} : replaced_,
                            store::all_columns(*source_), [&](const store::Origin&, duckdb::DataChunk& rows) {
                              encoder_.encode(rows);
                              for (std::size_t row = 0; row < rows.size(); ++row) sort(row, {});
                            });
    }
  }

  std::string_view order_of(std::string_view row) const {
    const std::string_view value = order_column_ ? format_.value_of(row, *order_column_) : "";
    return value == null_order_ ? "" : value;
  }

  void take_new(const Stamp& stamp, std::string_view row, std::vector<KeyVersion>& versions) const {
    const auto truncate = truncated_at_.find(stamp.file);
    if (stamp.file == 0 || (truncate != truncated_at_.end() && stamp.number < truncate->second)) return;
    const KeyVersion version{&origins_.at(stamp.file), row, order_of(row), Shelf::kNew, stamp.number,
                             stamp.deletes != 0};
    if (versions.empty() || versions.back().origin != version.origin) return versions.push_back(version);
    if (is_later(version, versions.back())) versions.back() = version;
  }

  /// Adds the stored versions of the keys for which `wanted` is not zero.
  void look_up(Shelf shelf, const std::vector<std::uint64_t>& wanted) {
    if (!table(shelf) || !table(shelf)->finder || std::ranges::max(wanted) == 0) return;
    Table& stored = *table(shelf);
    if (rows_.ColumnCount() == 0)
      rows_.Initialize(duckdb::Allocator::DefaultAllocator(), source_->definition->types());
    std::vector<const char*> positions(keys_.size());
    std::ranges::transform(keys_, positions.begin(), &std::string_view::data);
    format_.decode(positions, store::all_columns(*source_), rows_);
    stored.finder->look_up(rows_);
    stored.finder->read_more(wanted, [&](std::size_t key, store::RowId id, std::string_view found) {
      if (!found.starts_with(format_.key_of(keys_[key]))) return;
      const store::Origin& origin = stored.origins.find(id);
      if (shelf != Shelf::kCurrent && replaced_.contains(origin.file)) return;
      const std::string_view row(copies_.emplace_back(found).append(kDecodePadding, '\0').data(),
                                 found.size());
      versions_[key].push_back({&origin, row, order_of(row), shelf, id, shelf == Shelf::kDeleted});
    });
  }

  /// The superseded versions of a key can be many. They matter only if its current row goes, or stays before
  /// a new one, which may then replace one of them.
  bool needs_superseded(const std::vector<KeyVersion>& versions) const {
    if (visits_all_ || versions.empty() || versions.back().shelf != Shelf::kCurrent) return true;
    const KeyVersion& current = versions.back();
    if (replaced_.contains(current.origin->file)) return true;
    return std::ranges::any_of(versions, [&](const KeyVersion& other) {
      return other.origin->file != current.origin->file && is_later(current, other);
    });
  }

  void settle_keys() {
    if (keys_.empty()) return;
    transaction_.check_interrupt();
    std::vector<std::uint64_t> wanted(keys_.size(), UINT64_MAX);
    look_up(Shelf::kCurrent, wanted);
    for (std::size_t key = 0; key < keys_.size(); ++key) {
      if (!needs_superseded(versions_[key])) wanted[key] = 0;
    }
    for (const Shelf shelf : {Shelf::kSuperseded, Shelf::kDeleted}) look_up(shelf, wanted);
    for (std::size_t key = 0; key < keys_.size(); ++key) settle(versions_[key]);
    keys_.clear();
    copies_.clear();
  }

  /// Keeps the last word of each file, and makes the last of those current.
  void settle(std::vector<KeyVersion>& versions) {
    std::optional<KeyVersion> outdated;
    const auto drop = [&](const KeyVersion& version) {
      if (version.shelf == Shelf::kCurrent) outdated = version;
      if (version.shelf < Shelf::kCurrent) table(version.shelf)->writer.erase(version.id);
      return true;
    };
    std::erase_if(versions, [&](const KeyVersion& version) {
      return version.shelf == Shelf::kCurrent && replaced_.contains(version.origin->file) && drop(version);
    });
    std::ranges::sort(versions, is_later);
    seen_files_.clear();
    for (const KeyVersion& version : versions) {
      if (versions.size() > 1 && !seen_files_.insert(version.origin->file).second) {
        drop(version);
      } else if (&version != versions.data() || !counts(version)) {
        shelve(version);
      }
    }
    const KeyVersion* winner = !versions.empty() && counts(versions[0]) ? versions.data() : nullptr;
    if (outdated && winner != nullptr && winner->shelf == Shelf::kNew &&
        winner->origin->file == outdated->origin->file && winner->row == outdated->row)
      return;
    if (outdated) table(Shelf::kCurrent)->writer.erase(outdated->id);
    if (winner != nullptr) move(*winner, Shelf::kCurrent);
  }

  bool counts(const KeyVersion& version) const {
    return !version.deletes &&
           (last_truncating_ == nullptr || rank_of(*version.origin) >= rank_of(*last_truncating_));
  }

  void shelve(const KeyVersion& version) {
    if (keeps_superseded_) return move(version, version.deletes ? Shelf::kDeleted : Shelf::kSuperseded);
    if (version.shelf != Shelf::kNew) table(version.shelf)->writer.erase(version.id);
  }

  void move(const KeyVersion& version, Shelf to) {
    if (version.shelf == to) return;
    if (version.shelf != Shelf::kNew) table(version.shelf)->writer.erase(version.id);
    if (!table(to)) open_side_table(to, true);
    table(to)->writer.insert(*version.origin, format_, version.row);
  }

  store::Transaction& transaction_;
  store::ObjectPtr source_;
  std::vector<store::Origin>& truncating_;
  store::FileSet replaced_;
  bool keeps_superseded_;
  store::RowFormat format_;
  RowEncoder encoder_;
  std::optional<std::size_t> order_column_;
  std::string null_order_;

  Sorter sorter_;
  std::string entry_;
  std::int64_t count_ = 0;
  std::unordered_map<store::FileNumber, store::Origin> origins_;
  /// By file: the number of its last truncate among the new rows.
  std::map<store::FileNumber, std::int64_t> truncated_at_;
  const store::Origin* last_truncating_ = nullptr;
  /// A truncate has come or gone.
  bool visits_all_ = false;

  std::array<std::optional<Table>, kStoredShelves> tables_;
  /// A batch of keys, each as some row that has it, with its versions and the bytes of the stored ones.
  std::vector<std::string_view> keys_;
  std::vector<std::vector<KeyVersion>> versions_{kBatchRows};
  std::deque<std::string> copies_;
  duckdb::DataChunk rows_;
  std::set<store::FileNumber> seen_files_;
};

}  // namespace

std::unique_ptr<FileWriter> write_keyed_files(store::Transaction& transaction, store::ObjectId source,
                                              const connectors::SourceSettings& settings, SourceState& state,
                                              const store::FileSet& replaced) {
  return std::make_unique<KeyedWriter>(transaction, source, settings, state, replaced);
}

}  // namespace deltaic::streams
