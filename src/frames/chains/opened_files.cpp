#include "frames/chains/opened_files.hpp"

#include <filesystem>

#include "base/hash.hpp"
#include "deltaic/text.hpp"
#include "frames/chains/file_stamp.hpp"
#include "frames/chains/stored_results.hpp"
#include "frames/compiler/output.hpp"
#include "sql/definitions.hpp"
#include "store/rows/row_writer.hpp"

namespace deltaic::frames::chains {
namespace {

using duckdb::LogicalType;

/// No content has this digest.
constexpr const char* kChangedMeanwhile = "?";

/// A folder's is that of the names in it, in any order.
std::string digest_of_input(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_directory(path, error)) return content_digest(path);
  std::uint64_t names = 0;
  for (const auto& entry : std::filesystem::directory_iterator(path, error))
    names += hash64(entry.path().filename().string());
  return "folder " + std::to_string(names);
}

bool is_as_it_was(const std::string& path, const std::string& etag, const std::string& digest) {
  struct stat status{};
  return (stat(path.c_str(), &status) == 0 && etag_of(status) == etag) || digest_of_input(path) == digest;
}

}  // namespace

OpenedFiles::OpenedFiles(Workspace& workspace, const std::string& stem)
    : workspace_(workspace), name_(workspace.name("opened:" + stem)) {
  database::Connection& connection = workspace.connection();
  connection.read([&](const store::Transaction& transaction) {
    const store::ObjectPtr table = transaction.find(name_);
    if (!table) return;
    workspace.use(table->id);
    const auto files = sql::run(connection.session().user(), "SELECT path, etag, digest, bool_or(" + kKey +
                                                                 " IS NULL) FROM " + sql::qualified(name_) +
                                                                 " GROUP BY ALL");
    for (duckdb::DataChunk& rows : files->Collection().Chunks()) {
      for (std::size_t i = 0; i < rows.size(); ++i) {
        transaction.check_interrupt();
        const auto text = [&](std::size_t column) { return rows.GetValue(column, i).ToString(); };
        if (is_as_it_was(connection.storage().project().resolve(text(0)), text(1), text(2))) continue;
        changed_.push_back(sql_literal(text(0)));
        outdates_all_ = outdates_all_ || rows.GetValue(3, i).GetValue<bool>();
      }
    }
  });
}

bool OpenedFiles::went_into(const store::Transaction& transaction, const store::Object& results) {
  const store::Name& name = results.definition->name;
  const std::string stem = name.name.substr(0, name.name.rfind(':') + 1);
  // Where the dataset's part of the name ends is not known.
  for (std::size_t end = 0; end < stem.size(); ++end) {
    if (transaction.find(store::Name{name.schema, std::string(stem).insert(end, "opened:")})) return true;
  }
  return false;
}

std::optional<std::string> OpenedFiles::outdated() const {
  if (changed_.empty()) return std::nullopt;
  return kKey + " IN (SELECT " + kKey + " FROM " + sql::qualified(name_) + " WHERE path IN (" +
         joined(changed_) + "))";
}

void OpenedFiles::prune(const store::Transaction& transaction, const std::string& results) const {
  if (!transaction.find(name_)) return;
  sql::run(workspace_.connection().session().user(),
           "DELETE FROM " + sql::qualified(name_) + " WHERE " + kKey + " NOT IN (SELECT " + kKey + " FROM " +
               results + ")" + (changed_.empty() ? "" : " OR path IN (" + joined(changed_) + ")"));
}

OpenedFiles::Stamp OpenedFiles::stamp_of(const std::string& path) const {
  Stamp stamp{.path = workspace_.connection().storage().project().stored(path),
              .digest = digest_of_input(path)};
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return stamp;
  const std::chrono::nanoseconds changed = since_epoch(status.st_ctim);
  // The function may have read what it held before.
  if (changed > start_) stamp.digest = kChangedMeanwhile;
  if (changed < start_ - kCoarseTick) stamp.etag = etag_of(status);
  return stamp;
}

void OpenedFiles::add(std::optional<duckdb::uhugeint_t> key, const std::string& path) {
  if (!stamps_.contains(path)) stamps_.emplace(path, stamp_of(path));
  unwritten_.emplace_back(key ? duckdb::Value::UHUGEINT(*key) : duckdb::Value(LogicalType::UHUGEINT), path);
}

void OpenedFiles::write() {
  if (unwritten_.empty()) return;
  workspace_.connection().run(database::Connection::Intent::kWrites, [&](store::Transaction& transaction) {
    if (!transaction.find(name_)) {
      workspace_.use(transaction.create(own_table(name_, {{kKey, LogicalType::UHUGEINT},
                                                          {"path", LogicalType::VARCHAR},
                                                          {"etag", LogicalType::VARCHAR},
                                                          {"digest", LogicalType::VARCHAR}})));
    }
    store::RowWriter writer(transaction, transaction.find(name_)->id);
    for (std::size_t first = 0; first < unwritten_.size(); first += kBatchRows) {
      const std::size_t count = std::min(kBatchRows, unwritten_.size() - first);
      duckdb::DataChunk rows;
      rows.Initialize(workspace_.connection().context(), writer.object().definition->types());
      for (const auto& [key, path] : std::span(unwritten_).subspan(first, count)) {
        rows.data[0].Append(key);
        rows.data[1].Append(duckdb::Value(stamps_.at(path).path));
        rows.data[2].Append(duckdb::Value(stamps_.at(path).etag));
        rows.data[3].Append(duckdb::Value(stamps_.at(path).digest));
      }
      rows.SetChildCardinality(count);
      writer.insert(0, rows);
    }
    writer.finish();
  });
  unwritten_.clear();
}

}  // namespace deltaic::frames::chains
