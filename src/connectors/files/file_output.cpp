#include "connectors/files/file_output.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "connectors/avro/avro_container.hpp"
#include "connectors/contract/uri.hpp"
#include "connectors/files/file_mark.hpp"
#include "connectors/files/parquet_output.hpp"
#include "connectors/files/rotated_names.hpp"
#include "connectors/formats/formatter.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::size_t kWrittenAtOnce = 256 << 10;

/// Writes lines to a pipe or a terminal. With a key, the column `_deleted` tells a tombstone from an upsert.
class LineOutput : public Output {
 public:
  LineOutput(const SinkSettings& settings, std::unique_ptr<OpenFile> file, Surroundings& surroundings)
      : file_(std::move(file)), settings_(settings), context_(surroundings.context) {}

  std::optional<std::string> begin(const Columns& columns) override {
    has_key_ = !columns.key.empty();
    std::vector<std::string> names = columns.names;
    if (has_key_) names.emplace_back("_deleted");
    Types types = columns.types;
    if (has_key_) types.emplace_back(duckdb::LogicalType::BOOLEAN);
    formatter_ =
        settings_.format == OutputFormat::kAvro
            ? avro_formatter(context_, names, types)
            : (settings_.format == OutputFormat::kCsv ? csv_formatter : ndjson_formatter)(context_, names);
    if (header_.empty()) {
      lines_ = header_ = formatter_->header();
    } else if (header_ != formatter_->header()) {
      throw ConflictError("the columns of its input have changed, and " + file_->name() +
                          " has the old header; rename that file, and the sink goes on in a new one");
    }
    return std::nullopt;
  }

  void write(duckdb::DataChunk& rows, bool deletes) final {
    if (has_key_) rows.data.emplace_back(duckdb::Value::BOOLEAN(deletes), duckdb::count_t(rows.size()));
    formatter_->append(rows, lines_);
    if (has_key_) rows.data.pop_back();
    if (lines_.size() >= kWrittenAtOnce) flush();
  }

  std::string finish() override {
    flush();
    return {};
  }

 protected:
  std::unique_ptr<OpenFile> file_;
  /// Once it has been written.
  std::string header_;

 private:
  void flush() {
    // A terminal may be showing a line of status.
    if (!lines_.empty() && isatty(file_->descriptor()) != 0) file_->write("\x1B[K");
    file_->write(lines_);
    lines_.clear();
  }

  const SinkSettings& settings_;
  duckdb::ClientContext& context_;
  std::unique_ptr<Formatter> formatter_;
  bool has_key_ = false;
  std::string lines_;
};

class LineDraft final : public LineOutput {
 public:
  LineDraft(const SinkSettings& settings, std::unique_ptr<OpenFile> file, const std::string& bookmark,
            Surroundings& surroundings)
      : LineOutput(settings, std::move(file), surroundings) {
    header_ = bookmark;
  }

  std::string finish() override {
    LineOutput::finish();
    return header_;
  }
};

/// Its bookmark has the bytes of the deliveries that were finished, and whether another was begun. Only then
/// may the file be longer, and it is cut back. If the file is moved away or emptied, the next rows start
/// anew.
class FileOutput final : public LineOutput {
 public:
  FileOutput(const SinkSettings& settings, const std::string& bookmark, Surroundings& surroundings)
      : LineOutput(settings, nullptr, surroundings), path_(settings.uri), warn_(surroundings.warn) {
    open();
    store::RecordReader in(bookmark);
    written_ = {in.number(), in.number()};
    const bool was_begun = in.flag();
    header_ = in.text();
    if (was_begun) cut_back(in.number());
    follow_rotation();
  }

  std::optional<std::string> begin(const Columns& columns) override {
    follow_rotation();
    std::string announced = encode(true);
    LineOutput::begin(columns);
    return announced;
  }

  std::string finish() override {
    LineOutput::finish();
    file_->check(fsync(file_->descriptor()), "sync");
    written_ = Prefix::of(*file_, file_->status().size);
    return encode(false);
  }

 private:
  void open() {
    file_ = std::make_unique<OpenFile>(path_, O_RDWR | O_CREAT | O_APPEND);
    file_->lock_for_sink();
    if (file_->status().size == 0) sync_path(std::filesystem::path(path_).parent_path());
  }

  /// Takes an unfinished delivery out of the file that got it, which may have been rotated since.
  void cut_back(std::uint64_t inode) const {
    const auto cut = [&](const OpenFile& file) {
      if (!written_.starts(file)) return false;
      file.check(ftruncate(file.descriptor(), static_cast<off_t>(written_.size)), "cut back");
      file.check(fsync(file.descriptor()), "sync");
      return true;
    };
    if (file_->status().size > 0 && cut(*file_)) return;
    std::error_code error;
    for (const auto& entry :
         std::filesystem::directory_iterator(std::filesystem::path(path_).parent_path(), error)) {
      if (!entry.is_regular_file(error) || entry.path() == path_) continue;
      const auto status = status_of(entry.path());
      const bool may_be_copy = written_.size > 0 && rotation_of(path_, entry.path()) != Rotation::kNone;
      const bool is_same =
          status && status->inode == inode && entry.path().string().starts_with(stem_of(path_));
      if ((is_same || may_be_copy) && cut(OpenFile(entry.path(), O_RDWR))) return;
    }
    if (written_.size > 0 && file_->status().size == 0) {
      warn_(file_->name() +
            " was taken away after a write had been cut short; whatever it holds after its first " +
            std::to_string(written_.size) + " bytes is written again");
    }
  }

  void follow_rotation() {
    if (const auto named = status_of(path_); !named || named->inode != file_->status().inode) open();
    const std::uint64_t size = file_->status().size;
    if (size == written_.size && written_.starts(*file_)) return;
    if (size > 0) {
      throw InputError(file_->name() +
                       (written_.size == 0 ? " is not empty; remove it, or name another file"
                                           : " is not as the sink left it; put it back, or rename it to have "
                                             "the sink go on in a new file"));
    }
    warn_(file_->name() + " was rotated, emptied or removed, so it starts with the rows that are new");
    written_ = {};
    header_.clear();
  }

  std::string encode(bool is_begun) const {
    store::RecordWriter out;
    out.number(written_.size);
    out.number(written_.hash);
    out.number(is_begun ? 1 : 0);
    out.bytes(header_);
    out.number(file_->status().inode);
    return out.finish();
  }

  std::string path_;
  const Warn& warn_;
  Prefix written_;
};

}  // namespace

std::unique_ptr<Output> open_line_draft(const SinkSettings& settings, std::unique_ptr<OpenFile> file,
                                        const std::string& bookmark, Surroundings& surroundings) {
  return std::make_unique<LineDraft>(settings, std::move(file), bookmark, surroundings);
}

std::unique_ptr<Output> open_file_output(const SinkSettings& settings, const std::string& bookmark,
                                         Surroundings& surroundings) {
  if (settings.format == OutputFormat::kParquet) return open_parquet_output(settings, bookmark, surroundings);
  if (settings.uri == kStandardStream || settings.uri == "/dev/stdout")
    return std::make_unique<LineOutput>(
        settings, std::make_unique<OpenFile>(dup(STDOUT_FILENO), "standard output"), surroundings);
  if (const auto status = status_of(settings.uri); status && !status->is_regular)
    return std::make_unique<LineOutput>(settings, std::make_unique<OpenFile>(settings.uri, O_WRONLY),
                                        surroundings);
  return std::make_unique<FileOutput>(settings, bookmark, surroundings);
}

}  // namespace deltaic::connectors
