#include "connectors/files/file_input.hpp"

#include <fcntl.h>

#include <chrono>
#include <deque>
#include <thread>

#include "base/sizes.hpp"
#include "connectors/contract/uri.hpp"
#include "connectors/files/copies.hpp"
#include "connectors/files/file_reader.hpp"
#include "connectors/files/rotated_names.hpp"
#include "connectors/files/rotation.hpp"
#include "connectors/files/spool.hpp"
#include "deltaic/error.hpp"

namespace deltaic::connectors {
namespace {

/// A pipe's writer waits once this much is unread.
constexpr std::uint64_t kPipeBacklog = 32 << 20;
/// While following, a record that stays half written for this long is reported.
constexpr std::chrono::seconds kPatienceWithWriters{10};

/// While following, a file that grows is compared with all that was read of it only so often that this takes
/// one part of the time in so many.
constexpr int kTimeForEachCheck = 20;
constexpr std::chrono::nanoseconds kLongestTick = std::chrono::milliseconds(20);

class FileInput final : public Input {
 public:
  FileInput(const SourceSettings& settings, const std::string& bookmark, Surroundings& surroundings)
      : settings_(settings), surroundings_(surroundings), bookmark_(FileBookmark::decode(bookmark)) {
    bookmark_.move_to(settings.uri);
    if (!is_pipe(settings.uri)) return;
    std::shared_ptr<Spool>& spool = surroundings.spools[settings.uri];
    if (!spool) spool = std::make_shared<Spool>(settings.uri);
    spool_ = spool;
    bookmark_.has_lost_files = true;
    FileMark& mark = marks_.try_emplace(settings.uri, FileMark{settings.uri}).first->second;
    if (mark.status.inode != spool_->identity()) mark = mark.restarted();
  }

  void look() override {
    const Listing files = spool_ ? look_at_pipe() : look_at_files();
    queue_.clear();
    for (const auto& [path, status] : files) {
      FileMark& mark = marks_.try_emplace(path, FileMark{path}).first->second;
      const bool is_unchanged = mark.status == status;
      if (is_unchanged && (mark.is_done || (waiting_.contains(path) && !is_whole(mark)))) continue;
      queue_.emplace_back(path, status);
    }
    const auto live = std::ranges::stable_partition(
        queue_, [&](const auto& file) { return marks_.at(file.first).is_rotated; });
    std::ranges::sort(queue_.begin(), live.begin(), {}, [&](const auto& file) {
      return std::tuple(!marks_.at(file.first).has_records, rotation_order(file.first));
    });
    if (!spool_ && (!surroundings_.is_following || is_mirror())) wait_for_the_next_tick();
    std::erase_if(waiting_, [&](const auto& file) { return !files.contains(file.first); });
    for (const auto& [path, since] : waiting_) {
      if (std::chrono::steady_clock::now() - since > kPatienceWithWriters &&
          files.at(path) == marks_.at(path).status)
        report_waiting(path);
    }
  }

  ReplacedFiles take_replaced_files() override { return std::exchange(replaced_, {}); }

  void start_over() override {
    current_.reset();
    for (auto& [path, mark] : marks_) mark = mark.restarted();
    replaced_.rows.has_all = replaced_.rejects.has_all = true;
    look();
  }

  std::optional<Block> read(std::size_t bytes) override {
    for (; !queue_.empty(); queue_.pop_front()) {
      const auto& [path, status] = queue_.front();
      if (!open(path, status)) continue;
      FileMark& mark = *current_->mark;
      mark.status = status;
      mark.is_done = false;
      current_->has_moved = true;
      const bool starts_file = !mark.has_records;
      if (auto block = current_->reader->read(bytes, is_whole(mark))) {
        formats_.check(marks_, mark);
        number(mark);
        block->file = mark.origin;
        block->starts_file = starts_file;
        return block;
      }
      mark.is_done = !current_->reader->is_waiting();
      waiting_.erase(path);
      if (mark.is_done) continue;
      waiting_[path] = std::chrono::steady_clock::now();
      if (!surroundings_.is_following) report_waiting(path);
    }
    return std::nullopt;
  }

  std::string bookmark() override {
    settle();
    return bookmark_.encode();
  }

  std::vector<std::string> deal(std::size_t shards) override {
    constexpr std::uint64_t kRoundsOfADeal = 4;
    std::vector<std::vector<std::pair<const FileMark*, FileStatus>>> dealt(shards);
    std::vector<std::uint64_t> bytes(shards);
    for (; !queue_.empty(); queue_.pop_front()) {
      const auto least = std::ranges::min_element(bytes);
      if (*least >= kRoundsOfADeal * sizes().round_bytes) break;
      const auto& [path, status] = queue_.front();
      FileMark& mark = marks_.at(path);
      number(mark);
      dealt[least - bytes.begin()].emplace_back(&mark, status);
      *least += 1 + status.size - std::min(status.size, mark.read.size);
    }
    std::vector<std::string> deals;
    for (const auto& files : dealt) {
      store::RecordWriter out;
      out.list(files, [](store::RecordWriter& item, const auto& file) {
        item.bytes(written(*file.first));
        item.bytes(written({.status = file.second}));
      });
      deals.push_back(files.empty() ? "" : out.finish());
    }
    return deals;
  }

  void take_deal(const std::string& deal) override {
    current_.reset();
    marks_.clear();
    queue_.clear();
    store::RecordReader(deal).list([&](store::RecordReader& item) {
      const FileMark mark = mark_in(item.bytes());
      queue_.emplace_back(mark.path, mark_in(item.bytes()).status);
      return marks_.emplace(mark.path, mark).second;
    });
  }

  void collect(std::size_t /*shard*/, const std::string& bookmark) override {
    for (const auto& [path, read] : FileBookmark::decode(bookmark).marks) {
      const FileMark& mark = marks_.at(path) = read;
      if (mark.has_records) formats_.check(marks_, mark);
      mark.is_done ? void(waiting_.erase(path)) : void(waiting_[path] = std::chrono::steady_clock::now());
    }
  }

  void peek(const std::function<void(const Block&)>& visit) override {
    constexpr std::size_t kPeekedBytes = 1024;
    if (queue_.size() < 2) return;
    for (const auto& [path, status] : queue_) {
      FileMark mark = marks_.at(path);
      mark.status = status;
      std::optional<Block> block = Block{};
      try {
        const OpenFile file(path, O_RDONLY);
        block = read_file(file, path, mark, settings_, surroundings_)->read(kPeekedBytes, is_whole(mark));
      } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): reading the file reports it.
      }
      if (block && (block->origin.empty() || !block->records.empty() || !block->rows.empty())) visit(*block);
    }
  }

  bool can_repeat() override { return bookmark_.find_in(settings_.uri) == FileBookmark::Found::kAll; }

  Backlog backlog() const override {
    Backlog backlog{.is_last = spool_ && spool_->has_ended()};
    for (const auto& [path, status] : queue_)
      backlog.bytes += status.size - std::min(status.size, marks_.at(path).read.size);
    return backlog;
  }

 private:
  struct Current {
    FileMark* mark = nullptr;
    std::uint64_t inode = 0;
    std::optional<OpenFile> own;
    const OpenFile* file = nullptr;
    std::unique_ptr<FileReader> reader;
    bool has_moved = false;
  };

  static std::string written(const FileMark& mark) {
    store::RecordWriter out;
    mark.write(out);
    return out.finish();
  }

  static FileMark mark_in(std::string_view bytes) {
    store::RecordReader in(bytes);
    return FileMark::from(in);
  }

  void number(FileMark& mark) {
    if (mark.origin.file != 0) return;
    mark.origin = {++bookmark_.last_number,
                   name_in(settings_.uri, mark.is_rotated ? mark.former_path : mark.path)};
  }

  bool is_mirror() const { return settings_.mode != SourceSettings::Mode::kAppend; }

  Listing look_at_pipe() {
    settle();
    const FileMark& mark = marks_.at(settings_.uri);
    // A compressed or transcoded text can be found again only from its start.
    if (surroundings_.is_following && mark.read.size == mark.offset) spool_->forget_before(mark.offset);
    surroundings_.is_following && !settings_.files_are_complete
        ? spool_->take_what_is_there(mark.status.size + kPipeBacklog)
        : spool_->take_all(surroundings_);
    return {{settings_.uri, {.inode = spool_->identity(), .size = spool_->copy().status().size}}};
  }

  Listing look_at_files() {
    settle();
    std::optional<Listing> files = list_files(settings_.uri);
    // A file that is being rotated is gone for a moment.
    const bool may_return = surroundings_.is_following && !is_mirror() && marks_.contains(settings_.uri);
    if (!files && !may_return) throw InputError("there is no file or folder " + shown_path(settings_.uri));
    if (!files) files.emplace();
    if (is_mirror()) {
      current_.reset();
      compare_files(bookmark_, *files, replaced_);
      return *files;
    }
    // The open file's reader refers to its mark, which stays only while the file has just grown.
    if (current_) {
      const auto now = files->find(current_->mark->path);
      if (now == files->end() || now->second.inode != current_->inode ||
          (now->second != current_->mark->status && !current_->mark->read.starts(*current_->file))) {
        current_.reset();
      }
    }
    // A mark is made anew if nothing has been read of its file.
    if (current_ && !current_->mark->has_records) current_.reset();
    const std::string open_path = current_ ? current_->mark->path : "";
    const auto start = std::chrono::steady_clock::now();
    const bool checks_all = !surroundings_.is_following || start >= next_check_;
    follow_files(bookmark_, *files, settings_, surroundings_.warn, checks_all, replaced_);
    if (checks_all) next_check_ = start + kTimeForEachCheck * (std::chrono::steady_clock::now() - start);
    sort_out_copies(bookmark_, *files, settings_, surroundings_);
    if (current_ && (!marks_.contains(open_path) || marks_.at(open_path).read.size == 0)) current_.reset();
    return *files;
  }

  /// File times move in ticks. Once that of the latest change has passed, any further change shows.
  void wait_for_the_next_tick() const {
    std::int64_t latest = 0;
    for (const auto& [path, status] : queue_) latest = std::max(latest, status.changed);
    for (timespec now{}; clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0;) {
      const std::int64_t ahead = latest - (now.tv_sec * 1'000'000'000 + now.tv_nsec);
      if (ahead < 0 || ahead > kLongestTick.count()) return;
      std::this_thread::sleep_for(std::chrono::microseconds(250));
    }
  }

  bool is_whole(const FileMark& mark) const {
    return spool_ ? spool_->has_ended()
                  : settings_.files_are_complete || surroundings_.is_final || mark.is_rotated;
  }

  /// False if the file has gone, or another has taken its name, since the last look.
  bool open(const std::string& path, const FileStatus& status) {
    FileMark& mark = marks_.at(path);
    const bool can_go_on = mark.status == status || mark.framing.kind == Framing::Kind::kCsv ||
                           mark.framing.kind == Framing::Kind::kJsonLines;
    if (current_ && current_->mark == &mark && current_->inode == status.inode && can_go_on) return true;
    settle();
    current_.reset();
    if (!spool_ && !status_of(path)) return false;
    auto next = std::make_unique<Current>();
    next->mark = &mark;
    next->inode = status.inode;
    next->file = spool_ ? &spool_->copy() : &next->own.emplace(path, O_RDONLY);
    if (!spool_ && next->file->status().inode != status.inode) return false;
    const std::string shared_path = spool_ ? next->file->shared_path() : path;
    next->reader = read_file(*next->file, shared_path, mark, settings_, surroundings_);
    current_ = std::move(next);
    return true;
  }

  /// Brings the hashes in the open file's mark up to what has been read.
  void settle() {
    if (!current_ || !std::exchange(current_->has_moved, false)) return;
    FileMark& mark = *current_->mark;
    const OpenFile& file = *current_->file;
    const std::uint64_t used = current_->reader->bytes_used();
    if (spool_) {
      mark.read = {used};
      return;
    }
    const Prefix next = Prefix::of(file, used);
    const std::optional<Digest> digest = mark.digest.extended(file, used);
    if (!digest || !mark.read.starts(file))
      throw InputError(file.name() +
                       " was truncated or rewritten while it was read; nothing of that was kept");
    mark.read = next;
    mark.digest = *digest;
  }

  void report_waiting(const std::string& path) const {
    surroundings_.warn((spool_ ? spool_->copy().name() : shown_path(path)) +
                       " ends inside a record, which waits for the rest; " +
                       "if only its last line end is missing, set complete_files = true");
  }

  const SourceSettings& settings_;
  Surroundings& surroundings_;
  std::shared_ptr<Spool> spool_;
  FileBookmark bookmark_;
  FileMarks& marks_ = bookmark_.marks;
  ReplacedFiles replaced_;
  std::chrono::steady_clock::time_point next_check_;
  /// The files that have something to read, as they were at the last look.
  std::deque<std::pair<std::string, FileStatus>> queue_;
  /// Since when files have had only a half-written record left.
  std::map<std::string, std::chrono::steady_clock::time_point> waiting_;
  std::unique_ptr<Current> current_;
  OneFormat formats_;
};

}  // namespace

std::unique_ptr<Input> open_file_input(const SourceSettings& settings, const std::string& bookmark,
                                       Surroundings& surroundings) {
  return std::make_unique<FileInput>(settings, bookmark, surroundings);
}

}  // namespace deltaic::connectors
