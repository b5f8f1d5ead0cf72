#include "streams/sources/mirrored_rejects.hpp"

#include "base/hash.hpp"
#include "connectors/formats/formatter.hpp"
#include "sql/rejects.hpp"
#include "store/rows/row_writer.hpp"
#include "store/rows/scan.hpp"

namespace deltaic::streams {
namespace {

/// Of a row as a JSON object. The NULLs of columns that were added since it came do not count.
std::uint64_t digest_of_record(std::string_view json) {
  json = json.substr(0, json.rfind('}'));
  while (json.ends_with(":null") && json.rfind(",\"") != std::string_view::npos)
    json = json.substr(0, json.rfind(",\""));
  return hash64(json);
}

}  // namespace

MirroredRejects::MirroredRejects(duckdb::ClientContext& context, store::Transaction& transaction,
                                 store::ObjectId source, Change change)
    : transaction_(transaction), source_(source), change_(change), writer_(context, transaction, source) {
  if (change == Change::kWhole) visit_stored([&](store::RowId, std::uint64_t digest) { ++leaving_[digest]; });
}

void MirroredRejects::take(const connectors::Fault& fault, bool is_retracted) {
  const std::scoped_lock lock(mutex_);
  if (is_retracted) {
    ++leaving_[digest_of_record(fault.json)];
  } else if (change_ == Change::kAdds) {
    add(fault);
  } else if (!settle(digest_of_record(fault.json))) {
    change_ == Change::kWhole ? add(fault) : coming_.push_back(fault);
  }
}

void MirroredRejects::finish() {
  for (const connectors::Fault& fault : coming_) {
    if (!settle(digest_of_record(fault.json))) add(fault);
  }
  writer_.finish();
  if (leaving_.empty()) return;
  std::vector<store::RowId> gone;
  visit_stored([&](store::RowId id, std::uint64_t digest) {
    if (settle(digest)) gone.push_back(id);
  });
  if (gone.empty()) return;
  store::RowWriter rows(transaction_, sql::make_rejects_table(transaction_, source_));
  rows.erase(gone);
  rows.finish();
}

void MirroredRejects::visit_stored(const std::function<void(store::RowId, std::uint64_t)>& visit) const {
  const store::ObjectPtr table = sql::find_rejects_table(transaction_, source_);
  if (!table) return;
  store::Scan scan(transaction_, table,
                   std::array{store::kRowIdColumn, table->definition->find_column("record").value()});
  scan.add_current_rows();
  scan.read_in_order([&](duckdb::DataChunk& rows) {
    rows.Flatten();
    const store::RowId* ids = duckdb::FlatVector::GetData<store::RowId>(rows.data[0]);
    for (std::size_t row = 0; row < rows.size(); ++row) {
      const bool is_null = duckdb::FlatVector::IsNull(rows.data[1], row);
      visit(ids[row], digest_of_record(is_null ? "" : connectors::text_at(rows.data[1], row)));
    }
  });
}

bool MirroredRejects::settle(std::uint64_t digest) {
  const auto found = leaving_.find(digest);
  if (found == leaving_.end()) return false;
  if (--found->second == 0) leaving_.erase(found);
  return true;
}

void MirroredRejects::add(const connectors::Fault& fault) {
  writer_.add(fault.reason, fault.position, fault.json);
}

}  // namespace deltaic::streams
