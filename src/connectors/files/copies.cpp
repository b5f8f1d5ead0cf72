#include "connectors/files/copies.hpp"

#include <fcntl.h>
#include <chrono>
#include <ranges>
#include "connectors/contract/uri.hpp"
#include "connectors/files/folder_values.hpp"
#include "connectors/files/rotated_names.hpp"
#include "connectors/files/text_stream.hpp"
#include "deltaic/error.hpp"
#include "deltaic/text.hpp"

namespace deltaic::connectors {
namespace {

using OnCopy = SourceSettings::OnCopy;

/// A move takes no longer than this from the end of the copy to the removal of the original.
constexpr std::chrono::seconds kPatienceWithMoves{60};

constexpr const char* kCopyAdvice =
    "if it is a copy, set on_copy = 'skip'; if both count, set on_copy = 'read'";

/// A name that more folders have is that of a part of each, and says nothing about a copy.
constexpr std::size_t kFewNamesakes = 8;

/// The same for all files of a series, whose paths differ only in numbers or hexadecimal ids.
std::string series_of(const std::string& path) {
  constexpr std::size_t kShortestId = 4;
  std::string series;
  for (auto next = path.begin(); next != path.end();) {
    const auto end_of = [&](int (*is_in)(int)) {
      return std::find_if_not(next, path.end(), [&](unsigned char c) { return is_in(c) != 0; });
    };
    const bool starts_word = next == path.begin() || std::isalnum(static_cast<unsigned char>(next[-1])) == 0;
    const bool is_id = starts_word && end_of(isxdigit) == end_of(isalnum) &&
                       std::cmp_greater_equal(end_of(isxdigit) - next, kShortestId);
    const auto end = end_of(is_id ? isxdigit : isdigit);
    series += end == next ? *next : '0';
    next = std::max(end, next + 1);
  }
  return series;
}

/// A Parquet file may have none, and is then like any other of its columns.
bool has_rows(const FileMark& mark) { return mark.has_records && mark.offset > 0; }

bool is_packed_copy(const std::string& original, const std::string& path) {
  return has_packed_name(path) && !has_packed_name(original);
}

/// What the path of a file says about it, if it has the bytes of another.
enum class Kinship : std::uint8_t { kSeparate, kNeighbour, kDoubtful, kCopy };

Kinship kinship(const SourceSettings& settings, const std::filesystem::path& original,
                const std::filesystem::path& other) {
  if (series_of(original) == series_of(other) || is_in_other_partition(settings, original, other))
    return Kinship::kSeparate;
  const std::string name = other.filename();
  const bool is_below = other.string().starts_with((original.parent_path() / "").string());
  if (is_below && (name + '.').starts_with(original.filename().string() + '.')) return Kinship::kCopy;
  const std::string stem = stem_of(original);
  const bool has_its_stem = other.string().starts_with(stem) &&
                            std::isalnum(static_cast<unsigned char>(other.c_str()[stem.size()])) == 0;
  return other.parent_path() == original.parent_path() && !has_its_stem ? Kinship::kNeighbour
                                                                        : Kinship::kDoubtful;
}

std::string twin_message(const std::string& original, const std::string& path) {
  return shown_path(path) + " has the same bytes as " + shown_path(original);
}

class CopySorter {
 public:
  CopySorter(FileBookmark& bookmark, Listing& files, const SourceSettings& settings,
             const Surroundings& surroundings)
      : marks_(bookmark.marks), files_(files), settings_(settings), surroundings_(surroundings) {}

  void run() {
    std::vector<Listing::value_type> unread;
    std::ranges::copy_if(files_, std::back_inserter(unread),
                         [&](const auto& file) { return is_unread(file); });
    if (!unread.empty()) list_originals();
    for (const auto& [path, status] : unread) {
      for (const std::string& original : status_of(path) ? candidates(path, status) : Paths()) {
        if (settle(original, path, status)) break;
      }
    }
    for (const std::string& path : held_) {
      files_.erase(path);
      marks_.erase(path);
    }
    if (settings_.on_copy == OnCopy::kFail) check_twins();
  }

 private:
  using Paths = std::vector<std::string>;
  /// One file stands for each series, so that many equal files cost no more than few.
  using BySeries = std::map<std::string, std::string>;

  bool is_unread(const Listing::value_type& file) const {
    if (!file.second.is_regular || file.second.size == 0) return false;
    const auto found = marks_.find(file.first);
    if (found == marks_.end()) return true;
    const FileMark& mark = found->second;
    return !mark.has_records && !mark.is_rotated && !(mark.is_done && mark.status == file.second);
  }

  bool has_just_gone(const FileMark& mark) const { return !mark.is_gone && !files_.contains(mark.path); }

  void list_originals() {
    for (const auto& [path, mark] : marks_) {
      if (!has_rows(mark) || mark.is_rotated) continue;
      const std::string series = series_of(path);
      for (BySeries* files :
           {&by_content_[mark.read.size][mark.read.hash], &by_name_[path.substr(path.rfind('/') + 1)]}) {
        std::string& chosen = (*files)[series];
        if (chosen.empty() || has_just_gone(mark) || marks_.at(chosen).is_gone) chosen = path;
      }
    }
  }

  /// The files that an unread one may be a copy of. Only their names find those of a copy that is still being
  /// made, has been compressed, or has more than was read.
  Paths candidates(const std::filesystem::path& path, const FileStatus& status) {
    Paths paths;
    for (const std::filesystem::path& name : {path.filename(), path.stem()}) {
      for (auto folder = path.parent_path(); folder.has_relative_path(); folder = folder.parent_path())
        paths.push_back(folder / name);
      if (const auto same = by_name_.find(name);
          same != by_name_.end() && same->second.size() <= kFewNamesakes)
        std::ranges::copy(same->second | std::views::values, std::back_inserter(paths));
    }
    if (const auto same = by_content_.find(status.size); same != by_content_.end()) {
      const std::uint64_t hash = Prefix::of(OpenFile(path, O_RDONLY), status.size).hash;
      std::ranges::copy(same->second[hash] | std::views::values, std::back_inserter(paths));
    }
    return paths;
  }

  /// Returns whether the file is a copy.
  bool settle(const std::string& original, const std::string& path, const FileStatus& status) {
    const bool is_there = files_.contains(original);
    if (original == path || !(is_there || marks_.contains(original))) return false;
    const Kinship kin = kinship(settings_, original, path);
    if (kin == Kinship::kSeparate) return false;
    return is_there ? hold_if_copy(original, path, status, kin)
                    : move_if_copy(marks_.at(original), path, kin);
  }

  bool hold_if_copy(const std::string& original, const std::string& path, const FileStatus& status,
                    Kinship kin) {
    const auto mark = marks_.find(original);
    const bool was_read = mark != marks_.end() && has_rows(mark->second);
    const bool is_empty = !was_read && mark != marks_.end() && mark->second.is_done;
    // An input that is complete from the start is not being moved.
    if (is_empty || (surroundings_.is_final && !was_read) || !status_of(original) ||
        (kin == Kinship::kNeighbour && settings_.on_copy != OnCopy::kSkip))
      return false;
    const OpenFile from(original, O_RDONLY);
    const OpenFile copy(path, O_RDONLY);
    const bool is_packed = is_packed_copy(original, path);
    if (!(is_packed ? is_copy(path, original) : Prefix::of(copy, status.size).starts(from))) return false;

    const auto age =
        std::chrono::system_clock::now().time_since_epoch() - std::chrono::nanoseconds(status.changed);
    const bool is_young = !surroundings_.is_final && age < kPatienceWithMoves;
    const std::uint64_t size = from.status().size;
    const bool may_wait =
        is_young && (kin == Kinship::kCopy || surroundings_.is_following || status.size != size);
    if (!may_wait &&
        !(is_packed ? Prefix::of(from, size).starts_unpacked(copy)
                    : size == status.size && Digest{}.extended(from, size) == Digest{}.extended(copy, size)))
      return false;
    held_.push_back(path);
    if (settings_.on_copy == OnCopy::kSkip) return true;
    if (!may_wait) throw InputError(twin_message(original, path) + ", which is still there; " + kCopyAdvice);
    if (!surroundings_.is_following)
      surroundings_.warn(twin_message(original, path) + ", so it waits for that to be removed; " +
                         kCopyAdvice);
    return true;
  }

  bool move_if_copy(const FileMark& mark, const std::string& path, Kinship kin) {
    if (!has_rows(mark) || (mark.is_gone && kin != Kinship::kCopy)) return false;
    const OpenFile copy(path, O_RDONLY);
    if (!(is_packed_copy(mark.path, path) ? mark.read.starts_unpacked(copy) : mark.starts(copy)))
      return false;
    if (kin != Kinship::kCopy && settings_.on_copy == OnCopy::kFail)
      throw InputError(twin_message(mark.path, path) + ", which has gone; " + kCopyAdvice);
    auto moved = marks_.extract(mark.path);
    moved.mapped().move_to(path);
    marks_[path] = std::move(moved.mapped());
    return true;
  }

  /// Refuses the removal of a file whose twin stays, since the rows of a move would then count twice.
  void check_twins() const {
    std::map<std::uint64_t, BySeries> gone;
    for (const auto& [path, mark] : marks_) {
      if (has_rows(mark) && !mark.is_rotated && mark.digest.size > 0 && has_just_gone(mark))
        gone[mark.digest.all][series_of(path)] = path;
    }
    for (const auto& [path, mark] : marks_) {
      const auto twins = gone.find(mark.digest.all);
      if (twins == gone.end() || !files_.contains(path)) continue;
      for (const std::string& twin : twins->second | std::views::values) {
        if (kinship(settings_, twin, path) == Kinship::kSeparate) continue;
        throw InputError(twin_message(twin, path) +
                         ", which has gone after both were read; if that was a move, " +
                         "take the old rows back with ALTER SOURCE ... FORGET " +
                         sql_literal(marks_.at(twin).origin.name) + "; if both count, set on_copy = 'read'");
      }
    }
  }

  FileMarks& marks_;
  Listing& files_;
  const SourceSettings& settings_;
  const Surroundings& surroundings_;
  /// The files that have given rows: by the size and the hash of their prefix, and by their last name.
  std::map<std::uint64_t, std::map<std::uint64_t, BySeries>> by_content_;
  std::map<std::string, BySeries> by_name_;
  Paths held_;
};

}  // namespace

void sort_out_copies(FileBookmark& bookmark, Listing& files, const SourceSettings& settings,
                     const Surroundings& surroundings) {
  if (settings.on_copy != OnCopy::kRead) CopySorter(bookmark, files, settings, surroundings).run();
  for (auto& [path, mark] : bookmark.marks) mark.is_gone = !files.contains(path);
}

void ObjectCopies::note(const FileMark& mark) {
  if (settings_.mode != SourceSettings::Mode::kAppend || settings_.on_copy == OnCopy::kRead ||
      !has_rows(mark) || !mark.is_done)
    return;
  const FileMark*& chosen =
      originals_[mark.status.size][mark.digest.size][mark.digest.all][series_of(mark.path)];
  if (chosen == nullptr || chosen->is_gone) chosen = &mark;
}

bool ObjectCopies::is_copy(const std::string& uri, const OpenFile& file, const Listing& listed) const {
  const auto same_size = originals_.find(file.status().size);
  if (same_size == originals_.end()) return false;
  for (const auto& [size, by_digest] : same_size->second) {
    const auto twins = by_digest.find(Digest{}.extended(file, size).value().all);
    if (twins == by_digest.end()) continue;
    for (const FileMark* original : twins->second | std::views::values) {
      const bool is_there = listed.contains(original->path);
      const Kinship kin =
          std::max(kinship(settings_, original->path, uri), kinship(settings_, uri, original->path));
      if (kin == Kinship::kSeparate || (kin != Kinship::kCopy && original->is_gone && !is_there)) continue;
      if (settings_.on_copy == OnCopy::kSkip) return true;
      if (kin == Kinship::kNeighbour && is_there) continue;
      const std::string twin = twin_message(original->path, uri);
      if (kin != Kinship::kCopy)
        throw InputError(twin + (is_there ? ", which is still there; " : ", which has gone; ") + kCopyAdvice);
      if (is_there) warn_(twin + ", so it is taken for a copy; if both count, set on_copy = 'read'");
      return true;
    }
  }
  return false;
}

bool is_copy(const std::string& path, const std::string& plain) {
  constexpr std::size_t kComparedBytes = 64 << 10;
  if (!status_of(path) || !status_of(plain)) return false;
  const OpenFile copy(path, O_RDONLY);
  if (copy.status().size < TextStream::kTellingBytes) return true;
  std::string start;
  TextStream(copy, "utf8").read(start, kComparedBytes, copy.status().size);
  return start == OpenFile(plain, O_RDONLY).read_at(0, start.size());
}

}  // namespace deltaic::connectors
