#include "connectors/files/parquet_output.hpp"

#include <fcntl.h>
#include <duckdb/common/type_visitor.hpp>
#include <duckdb/common/types/column/column_data_collection.hpp>
#include <duckdb/common/types/decimal.hpp>
#include <duckdb/parser/query_node/select_node.hpp>
#include <duckdb/parser/statement/copy_statement.hpp>
#include <duckdb/parser/tableref/column_data_ref.hpp>
#include <filesystem>
#include "connectors/contract/uri.hpp"
#include "connectors/files/open_file.hpp"
#include "deltaic/text.hpp"
#include "store/files/record.hpp"

namespace deltaic::connectors {
namespace {

namespace fs = std::filesystem;

/// DuckDB would write a 128-bit integer, which any sum of integers is, as a double.
duckdb::LogicalType parquet_type(const duckdb::LogicalType& type) {
  return duckdb::TypeVisitor::VisitReplace(type, [](const duckdb::LogicalType& part) {
    const bool is_huge = part == duckdb::LogicalType::HUGEINT || part == duckdb::LogicalType::UHUGEINT;
    return is_huge ? duckdb::LogicalType::DECIMAL(duckdb::Decimal::MAX_WIDTH_DECIMAL, 0) : part;
  });
}

/// Turns the failures of `std::filesystem` into an output's.
void on_disk(const std::function<void()>& work) try { work(); } catch (const fs::filesystem_error& error) {
  throw InputError("cannot write " + shown_path(error.path1()) + ": " + error.code().message());
}

/// Makes a folder and those above it, durably.
void make_folder(const fs::path& folder) {
  if (fs::is_directory(folder)) return;
  make_folder(folder.parent_path());
  fs::create_directory(folder);
  sync_path(folder.parent_path());
}

/// Collects the rows of a delivery, which may spill, and has DuckDB write them.
class ParquetOutput : public Output {
 public:
  ParquetOutput(const SinkSettings& settings, Surroundings& surroundings)
      : path_(settings.uri), connection_(*surroundings.context.db) {
    for (const std::string& column : settings.partition_by)
      partition_by_ += (partition_by_.empty() ? "" : ", ") + sql_identifier(column);
  }

  void write(duckdb::DataChunk& rows, bool deletes) final {
    if (has_key_) rows.data.emplace_back(duckdb::Value::BOOLEAN(deletes), duckdb::count_t(rows.size()));
    rows_->Append(rows);
    if (has_key_) rows.data.pop_back();
  }

 protected:
  /// Returns the columns as they will be written.
  std::string start_rows(Columns columns) {
    has_key_ = !columns.key.empty();
    if (has_key_) {
      columns.names.emplace_back("_deleted");
      columns.types.emplace_back(duckdb::LogicalType::BOOLEAN);
    }
    std::string written;
    select_list_.clear();
    for (std::size_t i = 0; i < columns.names.size(); ++i) {
      const duckdb::LogicalType type = parquet_type(columns.types[i]);
      const std::string comma = i == 0 ? "" : ", ";
      select_list_ += comma + "#" + std::to_string(i + 1) +
                      (type == columns.types[i] ? "" : "::" + type.ToString()) + " AS " +
                      sql_identifier(columns.names[i]);
      written += comma + columns.names[i] + " " + type.ToString();
    }
    rows_ = duckdb::make_uniq<duckdb::ColumnDataCollection>(*connection_.context, columns.types);
    return written;
  }

  bool has_rows() const { return rows_->Count() > 0; }

  /// `options` are further ones of `COPY`, each after a comma.
  void copy_rows(const fs::path& to, const std::string& options) {
    auto statements =
        connection_.ExtractStatements("COPY (SELECT " + select_list_ + ") TO " + sql_literal(to.string()) +
                                      " (FORMAT parquet" + options + ")");
    auto& select =
        statements[0]->Cast<duckdb::CopyStatement>().info->select_statement->Cast<duckdb::SelectNode>();
    select.from_table = duckdb::make_uniq<duckdb::ColumnDataRef>(
        duckdb::shared_ptr<duckdb::ColumnDataCollection>(std::move(rows_)));
    select.from_table->alias = duckdb::Identifier("delivery");
    if (const auto result = connection_.Query(std::move(statements[0])); result->HasError())
      throw InputError("cannot write " + shown_path(path_) + ": " + result->GetErrorObject().RawMessage());
  }

  /// Writes one file into the folder, or the files of partitions.
  void copy_part(const fs::path& folder, const std::string& name, const std::string& extension) {
    partition_by_.empty() ? copy_rows(folder / (name + "." + extension), "")
                          : copy_rows(folder, ", PARTITION_BY (" + partition_by_ + "), FILE_EXTENSION '" +
                                                  extension + "', FILENAME_PATTERN '" + name + "-{i}'");
  }

  const fs::path path_;

 private:
  std::string partition_by_;
  duckdb::Connection connection_;
  duckdb::unique_ptr<duckdb::ColumnDataCollection> rows_;
  std::string select_list_;
  bool has_key_ = false;
};

class ParquetDraft final : public ParquetOutput {
 public:
  ParquetDraft(const SinkSettings& settings, fs::path folder, std::string name, Surroundings& surroundings)
      : ParquetOutput(settings, surroundings), folder_(std::move(folder)), name_(std::move(name)) {}

  std::optional<std::string> begin(const Columns& columns) override {
    start_rows(columns);
    return std::nullopt;
  }

  std::string finish() override {
    copy_part(folder_, name_, "parquet");
    return {};
  }

 private:
  fs::path folder_;
  std::string name_;
};

/// Writes beside its file, and renames. Doing that twice harms nothing, so its bookmark says only that the
/// file is its own.
class ParquetFile final : public ParquetOutput {
 public:
  ParquetFile(const SinkSettings& settings, const std::string& bookmark, Surroundings& surroundings)
      : ParquetOutput(settings, surroundings) {
    const auto status = status_of(path_);
    if (status && (!status->is_regular || (bookmark.empty() && status->size > 0)))
      throw InputError(shown_path(path_) + " is not this sink's file; remove it, or name another");
  }

  std::optional<std::string> begin(const Columns& columns) override {
    start_rows(columns);
    return kOwn;
  }

  std::string finish() override {
    on_disk([&] {
      const fs::path file = fs::weakly_canonical(path_);
      const fs::path draft = file.parent_path() / ("." + file.filename().string() + ".tmp");
      make_folder(file.parent_path());
      copy_rows(draft, ", USE_TMP_FILE false");
      if (fs::exists(file)) fs::permissions(draft, fs::status(file).permissions());
      sync_path(draft);
      fs::rename(draft, file);
      sync_path(file.parent_path());
    });
    return kOwn;
  }

 private:
  static constexpr const char* kOwn = "own";
};

/// A delivery is written into a hidden folder, under names that no reader takes for Parquet. It has arrived
/// once that is renamed to `.delivery-N`; its files are then moved to their places, after a crash too. The
/// empty folder stays until the next one comes, so the sink does not depend on files that their readers may
/// take away. Its bookmark has the number of deliveries that were finished, and whether another was begun.
class ParquetFolder final : public ParquetOutput {
 public:
  ParquetFolder(const SinkSettings& settings, const std::string& bookmark, Surroundings& surroundings)
      : ParquetOutput(settings, surroundings), warn_(surroundings.warn) {
    store::RecordReader in(bookmark);
    deliveries_ = in.number();
    const bool was_begun = in.flag();
    columns_ = in.text();
    on_disk([&] {
      open();
      has_arrived_ = was_begun && fs::exists(receipt(deliveries_ + 1));
      if (has_arrived_) publish();
      check_is_own(bookmark.empty());
      fs::remove_all(path_ / kDraft);
    });
  }

  std::optional<std::string> has_arrived() const override {
    return has_arrived_ ? std::optional(encode(false)) : std::nullopt;
  }

  std::optional<std::string> begin(const Columns& columns) override {
    const std::string before = std::exchange(columns_, start_rows(columns));
    if (!before.empty() && before != columns_) {
      warn_("the new files in " + shown_path(path_) +
            " have other columns than the old ones; read them together " +
            "by name, as with DuckDB's union_by_name");
    }
    return encode(true);
  }

  std::string finish() override {
    if (!has_rows()) return encode(false);
    on_disk([&] {
      if (const auto named = status_of(path_); !named || named->inode != folder_->status().inode) open();
      const fs::path draft = path_ / kDraft;
      const std::string part = duckdb::StringUtil::Format("part-%08d", deliveries_ + 1);
      fs::create_directory(draft);
      copy_part(draft, part, "tmp");
      for (const auto& entry : fs::recursive_directory_iterator(draft)) sync_path(entry.path());
      sync_path(draft);
      fs::rename(draft, receipt(deliveries_ + 1));
      sync_path(path_);
      publish();
    });
    return encode(false);
  }

 private:
  static constexpr const char* kDraft = ".writing";
  static constexpr std::string_view kReceipt = ".delivery-";

  fs::path receipt(std::uint64_t delivery) const {
    return path_ / (std::string(kReceipt) + std::to_string(delivery));
  }

  void open() {
    if (deliveries_ > 0 && !fs::exists(path_))
      warn_(shown_path(path_) + " was moved or removed, so it starts with the rows that are new");
    make_folder(path_);
    folder_.emplace(path_, O_RDONLY | O_DIRECTORY);
    folder_->lock_for_sink();
  }

  void check_is_own(bool is_new) const {
    for (const auto& entry : fs::directory_iterator(path_)) {
      const std::string name = entry.path().filename();
      if (name.starts_with(kReceipt) ? entry.path() == receipt(deliveries_)
                                     : !is_new || name.starts_with('.'))
        continue;
      throw InputError(
          shown_path(path_) +
          (is_new ? " is not empty; remove it, or name another folder"
                  : " is not as the sink left it; rename it to have the sink go on in a new folder"));
    }
  }

  /// Moves the files of the next delivery to their places.
  void publish() {
    const fs::path from = receipt(deliveries_ + 1);
    const std::vector<fs::path> entries(fs::recursive_directory_iterator(from), {});
    std::set<fs::path> folders;
    for (const fs::path& file : entries) {
      if (fs::is_directory(file)) continue;
      const fs::path to = (path_ / file.lexically_relative(from)).replace_extension(".parquet");
      if (fs::exists(to)) throw InputError(shown_path(to) + " is in the way of this sink; move it away");
      fs::create_directories(to.parent_path());
      fs::rename(file, to);
      for (fs::path folder = to; folder != path_;) folders.insert(folder = folder.parent_path());
    }
    for (const fs::path& folder : folders) sync_path(folder);
    for (const fs::path& folder : entries) fs::remove_all(folder);
    fs::remove_all(receipt(deliveries_++));
    sync_path(path_);
  }

  std::string encode(bool is_begun) const {
    store::RecordWriter out;
    out.number(deliveries_);
    out.number(is_begun ? 1 : 0);
    out.bytes(columns_);
    return out.finish();
  }

  const Warn& warn_;
  std::optional<OpenFile> folder_;
  std::uint64_t deliveries_ = 0;
  std::string columns_;
  bool has_arrived_ = false;
};

}  // namespace

std::unique_ptr<Output> open_parquet_draft(const SinkSettings& settings, const std::string& folder,
                                           const std::string& name, Surroundings& surroundings) {
  return std::make_unique<ParquetDraft>(settings, folder, name, surroundings);
}

std::unique_ptr<Output> open_parquet_output(const SinkSettings& settings, const std::string& bookmark,
                                            Surroundings& surroundings) {
  if (settings.replaces_all) return std::make_unique<ParquetFile>(settings, bookmark, surroundings);
  return std::make_unique<ParquetFolder>(settings, bookmark, surroundings);
}

}  // namespace deltaic::connectors
