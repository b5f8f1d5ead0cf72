#include "streams/sources/file_writer.hpp"

#include <duckdb/common/vector/flat_vector.hpp>
#include "base/hash.hpp"
#include "store/rows/origin_writer.hpp"
#include "streams/sources/keyed_writer.hpp"

namespace deltaic::streams {
namespace {

/// For a source without a key. The old and new rows of the replaced files are sorted together, and paired
/// off.
class PlainWriter final : public FileWriter {
 public:
  PlainWriter(store::Transaction& transaction, store::ObjectId source, const store::FileSet& replaced)
      : transaction_(transaction),
        replaced_(replaced),
        writer_(transaction, source),
        format_(*writer_.object().definition),
        encoder_(format_.encoder()),
        sorter_(transaction.blobs()) {}

  void add(const Arrival& arrival) override {
    const store::Origin& origin = arrival.block.file;
    const bool is_compared = replaced_.contains(origin.file) && writer_.object().contents.rows > 0;
    if (is_compared) compared_.try_emplace(origin.file, origin);
    for (const auto& rows : arrival.decoded.rows)
      is_compared ? sort(origin.file, *rows, nullptr) : writer_.insert(origin, *rows);
  }

  store::WriteCounts finish() override {
    sort_old_rows();
    std::string_view group;
    Weight unpaired = 0;
    const auto end_group = [&] {
      if (unpaired == 0) return;
      writer_.insert(compared_.at(load<store::FileNumber>(group.data())), format_,
                     group.substr(sizeof(store::FileNumber)), std::exchange(unpaired, 0));
    };
    Cursor cursor(sorter_.finish());
    for (cursor.seek(0); cursor.valid(); cursor.next()) {
      const Entry& entry = cursor.entry();
      const std::string_view own = entry.bytes.substr(0, entry.bytes.size() - sizeof(store::RowId));
      if (own != group) end_group();
      group = own;
      if (const auto stored = load<store::RowId>(own.data() + own.size()); stored == 0) {
        unpaired = entry.weight;
      } else if (unpaired > 0) {
        --unpaired;
      } else {
        writer_.erase(stored - 1);
      }
    }
    end_group();
    return writer_.finish();
  }

 private:
  /// An entry is the file's number, the row, and its id plus one. A new row has zero there, and so comes
  /// first.
  void sort(store::FileNumber file, const duckdb::DataChunk& rows, const store::RowId* ids) {
    transaction_.check_interrupt();
    encoder_.encode(rows);
    std::string entry;
    for (std::size_t row = 0; row < rows.size(); ++row) {
      const store::RowId stored = ids == nullptr ? 0 : ids[row] + 1;
      entry.assign(reinterpret_cast<const char*>(&file), sizeof file)
          .append(encoder_.row(row))
          .append(reinterpret_cast<const char*>(&stored), sizeof stored);
      sorter_.add(0, {hash32(encoder_.row(row)), entry, 1});
    }
  }

  void sort_old_rows() {
    if (replaced_.empty()) return;
    const store::ObjectPtr source = transaction_.get(writer_.object().id);
    store::FileSet emptied;
    store::FileSet compared;
    for (const auto& [origin, ids] : store::list_origins(source->contents)) {
      if (replaced_.contains(origin.file))
        (compared_.contains(origin.file) ? compared : emptied).files.insert(origin.file);
    }
    writer_.erase_files(emptied);
    std::vector<std::size_t> columns = store::all_columns(*source);
    columns.push_back(store::kRowIdColumn);
    store::read_rows_from(
        transaction_, source, compared, columns, [&](const store::Origin& origin, duckdb::DataChunk& rows) {
          rows.data.back().Flatten();
          sort(origin.file, rows, duckdb::FlatVector::GetData<store::RowId>(rows.data.back()));
        });
  }

  store::Transaction& transaction_;
  const store::FileSet& replaced_;
  store::OriginWriter writer_;
  store::RowFormat format_;
  RowEncoder encoder_;
  Sorter sorter_;
  /// The replaced files that have come again.
  std::unordered_map<store::FileNumber, store::Origin> compared_;
};

}  // namespace

std::unique_ptr<FileWriter> write_files(store::Transaction& transaction, store::ObjectId source,
                                        const connectors::SourceSettings& settings, SourceState& state,
                                        const store::FileSet& replaced) {
  if (!settings.key.empty()) return write_keyed_files(transaction, source, settings, state, replaced);
  return std::make_unique<PlainWriter>(transaction, source, replaced);
}

}  // namespace deltaic::streams
