#include "connectors/files/rotation.hpp"

#include <fcntl.h>

#include <set>

#include "connectors/contract/uri.hpp"
#include "connectors/files/copies.hpp"
#include "connectors/files/folder_values.hpp"
#include "connectors/files/rotated_names.hpp"
#include "connectors/files/text_stream.hpp"
#include "deltaic/error.hpp"

namespace deltaic::connectors {
namespace {

/// Up to this many replaced files are looked for among all new ones. More than that is no rotation, so each
/// is looked for only under this many names on either side of its own.
constexpr std::size_t kFewStrays = 8;

bool is_marked_file(const FileMark& mark, const std::string& path, const FileStatus& status) {
  return status.size >= mark.read.size && status_of(path) && mark.starts(OpenFile(path, O_RDONLY));
}

/// Whether the names say that `path` may be the marked file, compressed since.
bool is_packed_later(const FileMark& mark, const std::string& path) {
  return mark.has_records && has_packed_name(path) && !has_packed_name(mark.path) &&
         path.starts_with(stem_of(mark.path)) && mark.framing.kind != Framing::Kind::kParquet;
}

using OnReplace = SourceSettings::OnReplace;

/// A file may be written anew with each batch, so its old rows leave only if the user says so.
OnReplace on_replace(const SourceSettings& settings) {
  return settings.on_replace.value_or(settings.key.empty() ? OnReplace::kFail : OnReplace::kReread);
}

/// Whether a file of a source with a key must be read again under its new name, for its place among the
/// others. One that is archived, rotated or compressed keeps the place that it had.
bool takes_another_place(const SourceSettings& settings, const FileMark& mark,
                         const std::filesystem::path& path) {
  return !settings.key.empty() && settings.format != InputFormat::kDebezium && mark.origin.file != 0 &&
         !mark.has_unknown_rows && !mark.has_former_rows && !mark.is_rotated &&
         path.parent_path() == std::filesystem::path(mark.path).parent_path() &&
         !path.string().starts_with(mark.path) && rotation_of(mark.path, path) == Rotation::kNone;
}

void take_rows_back(const FileMark& mark, ReplacedFiles& replaced) {
  if (mark.origin.file == 0) return;
  replaced.rows.files.insert(mark.origin.file);
  replaced.rejects.files.insert(mark.origin.file);
}

class Follower {
 public:
  Follower(FileBookmark& bookmark, Listing& files, const SourceSettings& settings)
      : bookmark_(bookmark),
        marks_(bookmark.marks),
        files_(files),
        expects_corrections_(on_replace(settings) == OnReplace::kReplace) {}

  /// Takes out the marks that do not fit the file of their name.
  std::vector<FileMark> take_strays(bool checks_all) {
    std::vector<FileMark> strays;
    for (auto entry = marks_.begin(); entry != marks_.end();) {
      FileMark& mark = entry->second;
      const bool is_aside = mark.is_rotated && !files_.contains(mark.path);
      const auto status = is_aside ? status_of(mark.path) : listed(mark.path);
      if (status && fits(mark, *status, checks_all || is_aside) &&
          (mark.read.size > 0 || *status == mark.status)) {
        if (is_aside && !(mark.is_done && *status == mark.status)) files_.emplace(mark.path, *status);
        ++entry;
        continue;
      }
      if (is_aside && status && !mark.is_done) files_.emplace(mark.path, *status);
      // One that has been read to its end need not be followed any further.
      (is_aside && mark.is_done ? retired_ : strays).push_back(std::move(mark));
      entry = marks_.erase(entry);
    }
    for (const FileMark& mark : retired_) {
      bookmark_.has_lost_files = true;
      std::int64_t& until = rotated_until_[mark.former_path];
      until = std::max(until, mark.status.changed);
    }
    const auto is_replaced = [&](const FileMark& mark) {
      return mark.read.size > 0 && files_.contains(mark.path);
    };
    has_few_strays_ = std::cmp_less_equal(std::ranges::count_if(strays, is_replaced), kFewStrays);
    if (!strays.empty()) list_unmarked();
    return strays;
  }

  /// Returns the new name of the mark's file, if it finds that.
  std::optional<std::string> follow(FileMark mark, bool name_is_taken) {
    for (const std::string& path : candidates(mark, name_is_taken)) {
      const auto status = marks_.contains(path) ? std::nullopt : status_of(path);
      if (is_backup(mark, path)) continue;
      if (!status || !status->is_regular || !is_same_file(mark, path, *status, name_is_taken)) continue;
      if (name_is_taken && !std::exchange(mark.is_rotated, true)) mark.former_path = mark.path;
      mark.move_to(path);
      files_.emplace(path, *status);
      marks_.emplace(path, std::move(mark));
      return path;
    }
    return std::nullopt;
  }

  /// Finds the files that came and were rotated away from a name since `old` was its mark. `known` is where
  /// the file of that mark went.
  void add_unseen_rotations(const FileMark& old, const std::optional<std::string>& known) {
    const std::int64_t seen = std::max({old.status.changed, old.rotated_until, rotated_until_[old.path]});
    rotated_until_[old.path] = seen;
    // Only the example of a rotation tells `app-2.log` from a file that has nothing to do with `app.log`.
    const Rotation example = known ? rotation_of(old.path, *known) : Rotation::kNone;
    const std::string start = example == Rotation::kBeforeExtension ? stem_of(old.path) : old.path;
    const Names& names = names_beside(old.path);
    for (auto name = names.lower_bound(start); name != names.end() && name->starts_with(start); ++name) {
      const Rotation rotation = rotation_of(old.path, *name);
      if (rotation == Rotation::kNone || (rotation != Rotation::kAtEnd && rotation != example)) continue;
      const auto status = marks_.contains(*name) ? std::nullopt : status_of(*name);
      if (!status || !status->is_regular || written_at(*name) <= seen) continue;
      // Not every compressor keeps a file's time.
      const auto is_it = [&](const FileMark& mark) {
        return is_packed_later(mark, *name) && mark.read.starts_unpacked(OpenFile(*name, O_RDONLY));
      };
      if (std::ranges::any_of(retired_, is_it)) continue;
      // A copy that is still being made, to be compressed or before the original is emptied.
      if (is_copy(*name, has_packed_name(*name) ? name->substr(0, name->rfind('.')) : old.path)) continue;
      files_.emplace(*name, *status);
      marks_.emplace(*name, FileMark{.path = *name, .is_rotated = true, .former_path = old.path});
    }
  }

  void finish() {
    // While a file that has been read is being compressed, both forms are there.
    std::erase_if(files_, [&](const Listing::value_type& file) {
      if (!has_packed_name(file.first) || marks_.contains(file.first)) return false;
      const auto plain = marks_.find(file.first.substr(0, file.first.rfind('.')));
      return plain != marks_.end() && plain->second.has_records && is_copy(file.first, plain->first);
    });
    for (const auto& [path, until] : rotated_until_) {
      if (!files_.contains(path) && !marks_.contains(path)) continue;
      FileMark& mark = marks_.try_emplace(path, FileMark{path}).first->second;
      mark.rotated_until = std::max(mark.rotated_until, until);
    }
  }

 private:
  using Names = std::set<std::string>;

  std::optional<FileStatus> listed(const std::string& path) const {
    const auto file = files_.find(path);
    return file == files_.end() ? std::nullopt : std::optional(file->second);
  }

  /// Whether `path` would only keep the old text of a file that was corrected, and not be its rotation.
  bool is_backup(const FileMark& mark, const std::string& path) const {
    if (files_.contains(path)) return false;
    const auto ends_path = [&](const char* end) { return path.ends_with(end); };
    return std::ranges::any_of(std::array{"~", ".bak", ".orig"}, ends_path) ||
           (expects_corrections_ && !mark.is_rotated && rotation_of(mark.path, path) == Rotation::kNone);
  }

  static bool fits(FileMark& mark, const FileStatus& status, bool checks_all) {
    const bool has_digest = mark.digest.size == mark.read.size;
    if (status == mark.status && has_digest && !(mark.is_unchecked && checks_all)) return true;
    if (!status.is_regular) return status == mark.status;
    if (status.size < mark.read.size || !status_of(mark.path)) return false;
    const OpenFile file(mark.path, O_RDONLY);
    mark.is_unchecked = !checks_all && status.inode == mark.status.inode && status.size > mark.status.size;
    if (!(mark.is_unchecked ? mark.read.starts(file) : mark.starts(file))) return false;
    // The marks of format 1 have none.
    if (!has_digest) mark.digest = Digest{}.extended(file, mark.read.size).value_or(Digest{});
    return true;
  }

  void list_unmarked() {
    for (const auto& [path, status] : files_) {
      if (marks_.contains(path)) continue;
      unmarked_.insert(unmarked_.end(), path);
      by_inode_.emplace(status.inode, path);
    }
  }

  /// All names in the folder of `path`, listed or not.
  const Names& names_beside(const std::filesystem::path& path) {
    const auto [names, is_new] = folders_.try_emplace(path.parent_path());
    std::error_code error;
    if (!is_new) return names->second;
    for (const auto& entry : std::filesystem::directory_iterator(path.parent_path(), error))
      names->second.insert(entry.path());
    return names->second;
  }

  static void add_relatives(const Names& names, const std::string& path, std::size_t most,
                            std::vector<std::string>& found) {
    const std::string stem = stem_of(path);
    auto later = names.upper_bound(path);
    for (std::size_t i = 0; i < most && later != names.end() && later->starts_with(stem); ++i)
      found.push_back(*later++);
    auto earlier = std::reverse_iterator(names.lower_bound(path));
    for (std::size_t i = 0; i < most && earlier != names.rend() && earlier->starts_with(stem); ++i)
      found.push_back(*earlier++);
  }

  std::vector<std::string> candidates(const FileMark& mark, bool name_is_taken) {
    std::vector<std::string> paths;
    if (const auto same = by_inode_.find(mark.status.inode); same != by_inode_.end())
      paths.push_back(same->second);
    const bool tries_all = name_is_taken && has_few_strays_;
    add_relatives(name_is_taken ? names_beside(mark.path) : unmarked_, mark.path,
                  tries_all ? SIZE_MAX : kFewStrays, paths);
    if (tries_all) paths.insert(paths.end(), unmarked_.begin(), unmarked_.end());
    return paths;
  }

  static bool is_same_file(const FileMark& mark, const std::string& path, const FileStatus& status,
                           bool name_is_taken) {
    if (is_packed_later(mark, path) && mark.read.starts_unpacked(OpenFile(path, O_RDONLY))) return true;
    // The same bytes in another file are the same records only if the old name has new ones. A new file may
    // get the inode of a deleted one.
    const bool may_be = (name_is_taken && mark.has_records) ||
                        (status.inode == mark.status.inode && !was_made_after(path, mark.status.changed));
    return may_be && is_marked_file(mark, path, status);
  }

  FileBookmark& bookmark_;
  FileMarks& marks_;
  Listing& files_;
  bool expects_corrections_;
  std::vector<FileMark> retired_;
  bool has_few_strays_ = true;
  /// The listed files that had no mark once the strays were taken out.
  Names unmarked_;
  std::map<std::uint64_t, std::string> by_inode_;
  std::map<std::filesystem::path, Names> folders_;
  std::map<std::string, std::int64_t> rotated_until_;
};

}  // namespace

void restart_file(FileBookmark& bookmark, const FileMark& mark, const std::string& path,
                  const std::string& how, const SourceSettings& settings, const Warn& warn,
                  ReplacedFiles& replaced) {
  const std::string what =
      shown_path(mark.path) + how + " after " + std::to_string(mark.read.size) + " bytes of it had been read";
  const OnReplace action = on_replace(settings);
  if (action == OnReplace::kFail) {
    throw InputError(what +
                     "; if it was corrected, set on_replace = 'replace', or to add all that it holds now to "
                     "its old rows, on_replace = 'reread'");
  }
  if (action == OnReplace::kReplace && mark.has_unknown_rows) {
    throw InputError(what +
                     ", but Deltaic 0.1 did not note which rows were its own; drop the source and create " +
                     "it again, or set on_replace = 'reread'");
  }
  FileMark& fresh = bookmark.marks[path] = mark.restarted();
  fresh.path = path;
  if (action == OnReplace::kReplace) {
    if (path != mark.path) fresh.origin = {};
    fresh.has_former_rows = false;
    return take_rows_back(mark, replaced);
  }
  if (mark.origin.file != 0) replaced.rejects.files.insert(mark.origin.file);
  bookmark.has_lost_files = fresh.has_former_rows = true;
  warn(what + ", and is read again from its start" +
       (settings.on_replace ? "" : "; the keys that it no longer has stay, unless on_replace = 'replace'"));
}

void follow_files(FileBookmark& bookmark, Listing& files, const SourceSettings& settings, const Warn& warn,
                  bool checks_all, ReplacedFiles& replaced) {
  Follower follower(bookmark, files, settings);
  std::vector<FileMark> gone;
  std::vector<std::pair<FileMark, std::optional<std::string>>> taken;
  // All are followed first, since one may have been moved over another.
  std::vector<std::tuple<FileMark, bool, std::optional<std::string>>> strays;
  for (FileMark& mark : follower.take_strays(checks_all)) {
    const bool name_is_taken = files.contains(mark.path);
    auto found = mark.read.size > 0 ? follower.follow(mark, name_is_taken) : std::nullopt;
    strays.emplace_back(std::move(mark), name_is_taken, std::move(found));
  }
  for (auto& [mark, name_is_taken, found] : strays) {
    if (name_is_taken && !found && bookmark.marks.contains(mark.path)) {
      const bool is_corrected =
          on_replace(settings) == OnReplace::kReplace && !mark.is_rotated && !mark.has_unknown_rows;
      if (is_corrected) take_rows_back(mark, replaced);
      bookmark.has_lost_files |= !is_corrected && mark.has_records;
    } else if (name_is_taken && !found && mark.read.size > 0) {
      const bool is_shorter = files.at(mark.path).size < mark.read.size;
      restart_file(bookmark, mark, mark.path,
                   is_shorter ? " was truncated or replaced" : " was edited or replaced", settings, warn,
                   replaced);
    } else if (found && mark.has_records && is_in_other_partition(settings, mark.path, *found)) {
      restart_file(bookmark, mark, *found, " was moved to another partition, as " + shown_path(*found) + ",",
                   settings, warn, replaced);
    } else if (found && !name_is_taken && takes_another_place(settings, mark, *found)) {
      take_rows_back(mark, replaced);
      bookmark.marks[*found] = {*found};
    } else if (name_is_taken && !found && mark.origin.file != 0) {
      bookmark.marks[mark.path] = mark.restarted();
    }
    if (name_is_taken && !mark.is_rotated && mark.status != FileStatus{})
      taken.emplace_back(std::move(mark), found);
    else if (!name_is_taken && !found && mark.read.size > 0)
      gone.push_back(std::move(mark));
  }
  for (const auto& [mark, found] : taken) follower.add_unseen_rotations(mark, found);
  for (FileMark& mark : gone) bookmark.marks.emplace(mark.path, mark);
  follower.finish();
  for (const auto& [path, status] : files) {
    const auto known = bookmark.marks.find(path);
    if (known == bookmark.marks.end() || !known->second.ends_open || known->second.status == status) continue;
    const FileMark mark = known->second;
    if (mark.is_rotated || !status_of(path) || !mark.has_longer_last_record(OpenFile(path, O_RDONLY)))
      continue;
    restart_file(bookmark, mark, path, " line " + std::to_string(mark.line) + " has grown", settings, warn,
                 replaced);
  }
}

void compare_files(FileBookmark& bookmark, const Listing& files, ReplacedFiles& replaced) {
  for (auto entry = bookmark.marks.begin(); entry != bookmark.marks.end();) {
    FileMark& mark = entry->second;
    const auto file = files.find(mark.path);
    const bool is_same = file != files.end() && (file->second == mark.status ||
                                                 (mark.is_done && file->second.size == mark.read.size &&
                                                  is_marked_file(mark, mark.path, file->second)));
    if (is_same) {
      mark.status = file->second;
    } else {
      take_rows_back(mark, replaced);
      mark = mark.restarted();
    }
    entry = file == files.end() ? bookmark.marks.erase(entry) : std::next(entry);
  }
}

}  // namespace deltaic::connectors
