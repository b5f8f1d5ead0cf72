// An object is fetched whole, as one version, and then read as a file is. Its version stands where a file has
// its inode, so a listing tells which objects are as they were read.
#include "connectors/plugins/object_input.hpp"

#include <deque>

#include "base/hash.hpp"
#include "connectors/files/copies.hpp"
#include "connectors/files/file_reader.hpp"
#include "connectors/files/rotation.hpp"
#include "connectors/plugins/objects.hpp"

namespace deltaic::connectors {
namespace {

/// What is on the local disk at once, unless one object is larger.
constexpr std::uint64_t kFetchedBytes = 256 << 20;
constexpr std::size_t kMostFetched = 64;

FileStatus status_for(const StoredObject& object) {
  return {.inode = hash64(object.version), .size = object.size};
}

/// In the order of their names.
std::vector<StoredObject> list_objects(const Objects& objects, const std::string& uri) {
  const std::string folder = folder_of_glob(uri);
  auto found = objects.list(folder);
  if (!found) throw InputError("there is no bucket or folder for " + folder);
  std::erase_if(*found, [&](const StoredObject& object) { return !would_list(uri, object.uri); });
  std::ranges::sort(*found, {}, &StoredObject::uri);
  return std::move(*found);
}

bool is_read(const FileMark& mark, const StoredObject& object) {
  return mark.is_done && mark.status == status_for(object);
}

class ObjectInput final : public Input {
 public:
  ObjectInput(const SourceSettings& settings, const std::string& bookmark, Surroundings& surroundings)
      : settings_(settings),
        surroundings_(surroundings),
        objects_(settings.uri, settings.plugin.package),
        bookmark_(FileBookmark::decode(bookmark)) {
    bookmark_.move_to(settings.uri);
  }

  void look() override {
    close();
    list();
    if (is_mirror()) {
      compare_files(bookmark_, files_, replaced_);
    } else {
      check_changed_objects();
    }
    fill_queue();
  }

  ReplacedFiles take_replaced_files() override { return std::exchange(replaced_, {}); }

  void start_over() override {
    close();
    for (auto& [uri, mark] : marks_) mark = mark.restarted();
    replaced_.rows.has_all = replaced_.rejects.has_all = true;
    fill_queue();
  }

  std::optional<Block> read(std::size_t bytes) override {
    for (; !queue_.empty(); close(), queue_.pop_front()) {
      if (!reader_ && !open()) continue;
      FileMark& mark = marks_.at(queue_.front().uri);
      const bool starts_file = !mark.has_records;
      std::optional<Block> block = reader_->read(bytes, true);
      mark.is_done = !block;
      if (!block) continue;
      formats_.check(marks_, mark);
      if (mark.origin.file == 0) mark.origin = {++bookmark_.last_number, name_in(settings_.uri, mark.path)};
      block->file = mark.origin;
      block->starts_file = starts_file;
      return block;
    }
    for (auto& [uri, mark] : marks_) mark.is_gone = !files_.contains(uri);
    return std::nullopt;
  }

  std::string bookmark() override {
    settle();
    return bookmark_.encode();
  }

  /// Fetching them all twice would cost more than holding the watermark back until the last has been read.
  void peek(const std::function<void(const Block&)>& visit) override {
    if (queue_.size() > 1) visit({});
  }

  bool can_repeat() override {
    list();
    return !bookmark_.has_lost_files && std::ranges::all_of(marks_, [&](const auto& entry) {
      const auto& [uri, mark] = entry;
      return !mark.has_records || (files_.contains(uri) && files_.at(uri) == mark.status);
    });
  }

  Backlog backlog() const override {
    Backlog backlog;
    for (const StoredObject& object : queue_) {
      const std::uint64_t read = marks_.at(object.uri).read.size;
      backlog.bytes += object.size > read ? object.size - read : 1;
    }
    return backlog;
  }

 private:
  bool is_mirror() const { return settings_.mode != SourceSettings::Mode::kAppend; }

  void list() {
    listed_ = list_objects(objects_, settings_.uri);
    files_.clear();
    for (const StoredObject& object : listed_)
      files_.emplace_hint(files_.end(), object.uri, status_for(object));
  }

  void fill_queue() {
    queue_.clear();
    for (const StoredObject& object : listed_) {
      const FileMark& mark = marks_.try_emplace(object.uri, FileMark{object.uri}).first->second;
      if (!is_read(mark, object)) queue_.push_back(object);
    }
    copies_.clear();
    if (queue_.empty()) return;
    for (const auto& [uri, mark] : marks_) copies_.note(mark);
  }

  /// Fetches the first of these, and a few after it. At first those are very few, since a sample needs no
  /// more.
  void fetch_from(const std::deque<StoredObject>& objects) {
    surroundings_.check_stop();
    std::size_t count = 1;
    for (std::uint64_t bytes = objects[0].size; count < std::min(objects.size(), batch_); ++count) {
      bytes += objects[count].size;
      if (bytes > kFetchedBytes) break;
    }
    batch_ = std::min(2 * batch_, kMostFetched);
    std::vector<FetchedObject> fetched(count);
    request_together(count, [&](std::size_t i) {
      if (!fetched_.contains(objects[i].uri)) fetched[i] = objects_.fetch(objects[i]);
    });
    for (std::size_t i = 0; i < count; ++i) fetched_.try_emplace(objects[i].uri, std::move(fetched[i]));
  }

  FetchedObject take_first(const std::deque<StoredObject>& objects) {
    if (!fetched_.contains(objects[0].uri)) fetch_from(objects);
    return std::move(fetched_.extract(objects[0].uri).mapped());
  }

  /// Only its bytes tell whether an object has grown, or was replaced.
  void check_changed_objects() {
    fetched_.clear();
    std::deque<StoredObject> changed;
    std::ranges::copy_if(listed_, std::back_inserter(changed), [&](const StoredObject& object) {
      const auto found = marks_.find(object.uri);
      return found != marks_.end() && found->second.status != status_for(object) &&
             found->second.read.size > 0;
    });
    std::map<std::string, FetchedObject> kept;
    for (std::uint64_t bytes = 0; !changed.empty(); changed.pop_front()) {
      FetchedObject fetched = take_first(changed);
      const FileMark mark = marks_.at(changed[0].uri);
      if (fetched.file && (!mark.starts(*fetched.file) || mark.has_longer_last_record(*fetched.file)))
        restart_file(bookmark_, mark, mark.path, " was replaced", settings_, surroundings_.warn, replaced_);
      bytes += fetched.object.size;
      if (bytes <= kFetchedBytes && kept.size() < kMostFetched) kept.emplace(mark.path, std::move(fetched));
    }
    fetched_ = std::move(kept);
  }

  /// False if the first of the queue is not to be read now. If it has gone or changed, the next look tells.
  bool open() {
    current_ = take_first(queue_);
    FileMark& mark = marks_.at(queue_.front().uri);
    const FileStatus status = status_for(current_.object);
    if (!current_.file || (status != mark.status && !mark.starts(*current_.file))) return false;
    if (mark.read.size == 0) mark = mark.restarted();
    mark.status = status;
    mark.is_done = !mark.has_records && copies_.is_copy(mark.path, *current_.file, files_);
    if (mark.is_done) return false;
    reader_ = read_file(*current_.file, current_.file->shared_path(), mark, settings_, surroundings_);
    return true;
  }

  /// Brings the hashes in the open object's mark up to what has been read.
  void settle() {
    if (!reader_) return;
    FileMark& mark = marks_.at(queue_.front().uri);
    mark.read = Prefix::of(*current_.file, reader_->bytes_used());
    mark.digest = mark.digest.extended(*current_.file, mark.read.size).value();
    // An input that is complete from the start is not being moved.
    if (!surroundings_.is_final) copies_.note(mark);
  }

  void close() {
    settle();
    reader_.reset();
    current_ = {};
  }

  const SourceSettings& settings_;
  Surroundings& surroundings_;
  Objects objects_;
  FileBookmark bookmark_;
  FileMarks& marks_ = bookmark_.marks;
  ReplacedFiles replaced_;
  OneFormat formats_;
  /// As of the last look, in both forms.
  std::vector<StoredObject> listed_;
  Listing files_;
  /// Those that have something to read. The first may be open.
  std::deque<StoredObject> queue_;
  FetchedObject current_;
  std::unique_ptr<FileReader> reader_;
  /// By URI.
  std::map<std::string, FetchedObject> fetched_;
  std::size_t batch_ = 4;
  ObjectCopies copies_{settings_, surroundings_.warn};
};

}  // namespace

std::unique_ptr<Input> open_object_input(const SourceSettings& settings, const std::string& bookmark,
                                         Surroundings& surroundings) {
  return std::make_unique<ObjectInput>(settings, bookmark, surroundings);
}

std::uint64_t count_unread_objects(const SourceSettings& settings, const FileBookmark& bookmark) {
  const Objects objects(settings.uri, settings.plugin.package);
  return std::ranges::count_if(list_objects(objects, settings.uri), [&](const StoredObject& object) {
    const auto mark = bookmark.marks.find(object.uri);
    return object.size > 0 && (mark == bookmark.marks.end() || !is_read(mark->second, object));
  });
}

}  // namespace deltaic::connectors
