// A delivery is drafted in local files, which are then put whole.
#include "connectors/plugins/object_output.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <duckdb/common/types/uuid.hpp>

#include "connectors/files/file_mark.hpp"
#include "connectors/files/file_output.hpp"
#include "connectors/files/parquet_output.hpp"
#include "connectors/plugins/draft_folder.hpp"
#include "connectors/plugins/objects.hpp"

namespace deltaic::connectors {
namespace {

namespace fs = std::filesystem;

class ObjectOutput : public Output {
 public:
  ObjectOutput(const SinkSettings& settings, Surroundings& surroundings)
      : settings_(settings), surroundings_(surroundings), objects_(settings.uri, settings.plugin.package) {
    DraftFolder::remove_abandoned();
  }

  /// A put that was cut short may still land, and must then have the rows of the one that follows it.
  bool repeats_deliveries() const final { return !settings_.replaces_all; }

  void write(duckdb::DataChunk& rows, bool deletes) final {
    has_rows_ = true;
    draft_->write(rows, deletes);
  }

 protected:
  void draft(std::unique_ptr<Output> output, const Columns& columns) {
    draft_ = std::move(output);
    draft_->begin(columns);
    has_rows_ = false;
  }

  /// A second handle on a file, for a draft to write.
  static std::unique_ptr<OpenFile> handle_on(const OpenFile& file) {
    return std::make_unique<OpenFile>(dup(file.descriptor()), file.name());
  }

  const SinkSettings& settings_;
  Surroundings& surroundings_;
  Objects objects_;
  std::unique_ptr<Output> draft_;
  bool has_rows_ = false;
};

/// All the rows, as Parquet. Putting them twice harms nothing, so its bookmark says only that the object is
/// its own.
class ReplacedObject final : public ObjectOutput {
 public:
  ReplacedObject(const SinkSettings& settings, const std::string& bookmark, Surroundings& surroundings)
      : ObjectOutput(settings, surroundings) {
    if (bookmark.empty() && objects_.find(settings.uri))
      throw InputError(settings.uri + " is not this sink's object; remove it, or name another");
  }

  std::optional<std::string> begin(const Columns& columns) override {
    draft(open_parquet_draft(settings_, folder_.emplace().path(), "all", surroundings_), columns);
    return kOwn;
  }

  std::string finish() override {
    draft_->finish();
    uncertainly([&] { objects_.put(folder_->path() / "all.parquet", settings_.uri); });
    folder_.reset();
    return kOwn;
  }

 private:
  static constexpr const char* kOwn = "own";

  std::optional<DraftFolder> folder_;
};

/// An object that gains lines, and is put again with each delivery. Its bookmark has the digest of what was
/// finished, the header of that, and whether another delivery was begun. Only then may the object be longer.
class GrowingObject final : public ObjectOutput {
 public:
  GrowingObject(const SinkSettings& settings, const std::string& bookmark, Surroundings& surroundings)
      : ObjectOutput(settings, surroundings) {
    store::RecordReader in(bookmark);
    written_ = {in.number(), in.number(), in.number()};
    header_ = in.text();
    load(in.flag());
  }

  std::optional<std::string> begin(const Columns& columns) override {
    if (!file_) uncertainly([&] { load(false); });
    draft(open_line_draft(settings_, handle_on(*file_), header_, surroundings_), columns);
    return encode(true);
  }

  std::string finish() override {
    header_ = draft_->finish();
    draft_.reset();
    const std::uint64_t size = file_->status().size;
    if (size > written_.size || size == 0)
      uncertainly([&] { objects_.put(file_->shared_path(), settings_.uri); });
    written_ = written_.extended(*file_, size).value();
    file_.reset();
    return encode(false);
  }

 private:
  void load(bool was_begun) {
    const std::optional<StoredObject> object = objects_.find(settings_.uri);
    file_ = object ? objects_.fetch(*object).file : nullptr;
    if (!file_) file_ = std::make_unique<OpenFile>(open_nameless_file(), settings_.uri);
    const std::uint64_t size = file_->status().size;
    if (size == 0 && written_.size > 0) {
      surroundings_.warn(settings_.uri + " was emptied or removed, so it starts with the rows that are new");
      written_ = {};
      header_.clear();
    }
    if (!written_.starts(*file_) || (size > written_.size && !was_begun)) {
      throw InputError(settings_.uri + (written_.size == 0
                                            ? " is not empty; remove it, or name another object"
                                            : " is not as the sink left it; put it back, or move it away to "
                                              "have the sink go on in a new object"));
    }
    file_->check(ftruncate(file_->descriptor(), static_cast<off_t>(written_.size)), "cut back");
    file_->check(lseek(file_->descriptor(), 0, SEEK_END), "write");
  }

  std::string encode(bool is_begun) const {
    store::RecordWriter out;
    for (const std::uint64_t number : {written_.size, written_.chunks, written_.all}) out.number(number);
    out.bytes(header_);
    out.number(is_begun ? 1 : 0);
    return out.finish();
  }

  Digest written_;
  std::string header_;
  std::unique_ptr<OpenFile> file_;
};

/// New objects for each delivery. A hidden receipt has the sink's random name and the number of its last
/// delivery, and so does its bookmark, with whether another was begun.
///
/// A delivery of one object has arrived once that is there. One of partitions is put below a hidden prefix
/// first, and has arrived with its receipt; its objects are then put in their places, after a crash too.
class ObjectParts final : public ObjectOutput {
 public:
  ObjectParts(const SinkSettings& settings, const std::string& bookmark, Surroundings& surroundings)
      : ObjectOutput(settings, surroundings),
        receipt_(settings.uri + "/.deltaic-sink"),
        stage_(settings.uri + "/.writing") {
    store::RecordReader in(bookmark);
    name_ = bookmark.empty() ? duckdb::UUID::ToString(duckdb::UUID::GenerateRandomUUID()) : in.text();
    deliveries_ = in.number();
    const bool was_begun = in.flag();
    if (bookmark.empty() && !list(settings.uri).empty())
      throw InputError(settings.uri + " is not empty; remove its objects, or name another prefix");
    const std::string receipt = read_receipt();
    has_arrived_ = was_begun && receipt == receipt_for(deliveries_ + 1);
    if (!has_arrived_) check_receipt(receipt);
    if (was_begun) recover();
  }

  std::optional<std::string> has_arrived() const override {
    return has_arrived_ ? std::optional(encode(false)) : std::nullopt;
  }

  std::optional<std::string> begin(const Columns& columns) override {
    const fs::path& folder = folder_.emplace().path();
    if (settings_.format == OutputFormat::kParquet) {
      draft(open_parquet_draft(settings_, folder, part(), surroundings_), columns);
    } else {
      auto file = std::make_unique<OpenFile>(folder / (part() + extension()), O_WRONLY | O_CREAT);
      draft(open_line_draft(settings_, std::move(file), "", surroundings_), columns);
    }
    return encode(true);
  }

  std::string finish() override {
    if (has_rows_) {
      draft_->finish();
      uncertainly([&] { deliver(); });
    }
    draft_.reset();
    folder_.reset();
    return encode(false);
  }

 private:
  /// No reader takes a staged object for Parquet.
  static constexpr std::string_view kStaged = ".tmp";

  std::vector<StoredObject> list(const std::string& uri) const {
    return objects_.list(uri).value_or(std::vector<StoredObject>());
  }

  std::string part() const { return duckdb::StringUtil::Format("part-%08d", deliveries_ + 1); }

  const char* extension() const {
    return settings_.format == OutputFormat::kParquet ? ".parquet"
           : settings_.format == OutputFormat::kCsv   ? ".csv"
           : settings_.format == OutputFormat::kAvro  ? ".avro"
                                                      : ".ndjson";
  }

  std::string receipt_for(std::uint64_t delivery) const {
    return name_ + " " + std::to_string(delivery) + "\n";
  }

  std::string read_receipt() const {
    const std::optional<StoredObject> object = objects_.find(receipt_);
    const FetchedObject fetched = object ? objects_.fetch(*object) : FetchedObject();
    return fetched.file ? fetched.file->read_at(0, fetched.object.size) : "";
  }

  void check_receipt(const std::string& receipt) const {
    if (receipt.empty() || receipt == receipt_for(deliveries_)) return;
    throw InputError(
        settings_.uri +
        (receipt.starts_with(name_) ? " is not as the sink left it" : " is being written by another sink") +
        "; move its objects away to have this sink go on there");
  }

  void write_receipt() const {
    const OpenFile file(open_nameless_file(), receipt_);
    file.write(receipt_for(deliveries_ + 1));
    objects_.put(file.shared_path(), receipt_);
  }

  void deliver() {
    check_receipt(read_receipt());
    std::vector<std::string> names;
    for (const auto& entry : fs::recursive_directory_iterator(folder_->path())) {
      if (entry.is_regular_file()) names.push_back(entry.path().lexically_relative(folder_->path()));
    }
    const bool is_staged = !settings_.partition_by.empty();
    const auto staged = [&](std::size_t i) { return stage_ + "/" + names[i] + std::string(kStaged); };
    if (is_staged) {
      request_together(names.size(),
                       [&](std::size_t i) { objects_.put(folder_->path() / names[i], staged(i)); });
      write_receipt();
    }
    request_together(names.size(), [&](std::size_t i) {
      objects_.put(folder_->path() / names[i], settings_.uri + "/" + names[i]);
      if (is_staged) objects_.remove(staged(i));
    });
    if (!is_staged) write_receipt();
    ++deliveries_;
  }

  /// Completes the delivery that was begun, or takes away what there is of it.
  void recover() {
    if (!has_arrived_ && objects_.find(settings_.uri + "/" + part() + extension())) {
      write_receipt();
      has_arrived_ = true;
    }
    const std::vector<StoredObject> staged = list(stage_);
    request_together(staged.size(), [&](std::size_t i) {
      const std::string& uri = staged[i].uri;
      const std::string name = uri.substr(stage_.size(), uri.size() - stage_.size() - kStaged.size());
      if (const auto file = has_arrived_ ? objects_.fetch(staged[i]).file : nullptr)
        objects_.put(file->shared_path(), settings_.uri + name);
      objects_.remove(uri);
    });
    if (has_arrived_) ++deliveries_;
  }

  std::string encode(bool is_begun) const {
    store::RecordWriter out;
    out.bytes(name_);
    out.number(deliveries_);
    out.number(is_begun ? 1 : 0);
    return out.finish();
  }

  std::string receipt_;
  std::string stage_;
  std::string name_;
  std::uint64_t deliveries_ = 0;
  bool has_arrived_ = false;
  std::optional<DraftFolder> folder_;
};

}  // namespace

std::unique_ptr<Output> open_object_output(const SinkSettings& settings, const std::string& bookmark,
                                           Surroundings& surroundings) {
  if (settings.replaces_all) return std::make_unique<ReplacedObject>(settings, bookmark, surroundings);
  if (settings.writes_parts) return std::make_unique<ObjectParts>(settings, bookmark, surroundings);
  return std::make_unique<GrowingObject>(settings, bookmark, surroundings);
}

}  // namespace deltaic::connectors
