#include "connectors/files/rotation.hpp"

#include <fcntl.h>

#include "connectors/files/text_stream.hpp"
#include "connectors/uri.hpp"
#include "deltaic/error.hpp"

namespace deltaic::connectors {
namespace {

/// A file may be gone for only a moment, so its mark stays until this many are gone.
constexpr std::size_t kMostMarksOfGoneFiles = 1000;

bool is_marked_file(const FileMark& mark, const std::string& path, const FileStatus& status) {
  if (path == mark.path && status == mark.status) return true;
  return status.size >= mark.read.size && status_of(path) && mark.read.starts(OpenFile(path, O_RDONLY));
}

/// `app` of `app.log`, with its folder. The names that a rotation makes start with it.
std::string stem_of(const std::filesystem::path& path) {
  const std::string name = path.filename();
  return path.parent_path() / name.substr(0, name.find('.', 1));
}

bool has_packed_name(const std::string& path) { return path.ends_with(".gz") || path.ends_with(".zst"); }

/// Whether the names say that `path` may be the marked file, compressed since.
bool is_packed_later(const FileMark& mark, const std::string& path) {
  return mark.has_records && has_packed_name(path) && !has_packed_name(mark.path) &&
         path.starts_with(stem_of(mark.path)) && mark.framing.kind != Framing::Kind::kParquet;
}

/// Whether `path` is `plain` in compressed form, or may become that once it is written to its end.
bool is_packed_copy(const std::string& path, const std::string& plain) {
  constexpr std::size_t kComparedBytes = 64 << 10;
  if (!status_of(path) || !status_of(plain)) return false;
  const OpenFile packed(path, O_RDONLY);
  if (packed.status().size < TextStream::kTellingBytes) return true;
  std::string start;
  TextStream(packed, "utf8").read(start, kComparedBytes, packed.status().size);
  return start == OpenFile(plain, O_RDONLY).read_at(0, start.size());
}

/// The files that a rotation may have made of `path`, such as `app.log.1` and `app-2026.log` of `app.log`.
Listing rotated_names(const std::filesystem::path& path) {
  const std::string stem = stem_of(path);
  Listing found;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(path.parent_path(), error)) {
    const auto status = entry.path().string().starts_with(stem) ? status_of(entry.path()) : std::nullopt;
    if (status && status->is_regular && entry.path() != path) found.emplace(entry.path(), *status);
  }
  return found;
}

class Follower {
 public:
  Follower(FileMarks& marks, Listing& files) : marks_(marks), files_(files) {}

  /// Takes out the marks that do not fit the file of their name.
  std::vector<FileMark> take_strays() {
    std::vector<FileMark> strays;
    std::erase_if(marks_, [&](const auto& entry) {
      const FileMark& mark = entry.second;
      if (mark.is_rotated && !files_.contains(mark.path)) {
        const auto status = status_of(mark.path);
        if (status && mark.is_done && *status == mark.status) return true;
        if (status) files_.emplace(mark.path, *status);
      }
      const auto file = files_.find(mark.path);
      if (file != files_.end() && is_marked_file(mark, file->first, file->second)) return false;
      if (mark.read.size > 0) strays.push_back(mark);
      return true;
    });
    return strays;
  }

  bool follow(FileMark mark, bool name_is_taken) {
    const auto is_it = [&](const Listing::value_type& file) {
      if (marks_.contains(file.first)) return false;
      if (is_packed_later(mark, file.first) && status_of(file.first) &&
          mark.read.starts_unpacked(OpenFile(file.first, O_RDONLY)))
        return true;
      // The same bytes in another file are the same records only if the old name has new ones. A new file may
      // get the inode of a deleted one.
      const bool may_be =
          (name_is_taken && mark.has_records) ||
          (file.second.inode == mark.status.inode && !was_made_after(file.first, mark.status.changed));
      return may_be && is_marked_file(mark, file.first, file.second);
    };
    if (name_is_taken) {
      const Listing others = rotated_names(mark.path);
      if (const auto found = std::ranges::find_if(others, is_it); found != others.end())
        files_.insert(*found);
    }
    if (!unmarked_ || name_is_taken) {
      unmarked_.emplace();
      std::ranges::copy_if(files_, std::inserter(*unmarked_, unmarked_->end()),
                           [&](const auto& file) { return !marks_.contains(file.first); });
    }
    const auto found = std::ranges::find_if(*unmarked_, is_it);
    if (found == unmarked_->end()) return false;
    // The offset is one in the text, and holds for both forms.
    if (is_packed_later(mark, found->first))
      mark.read = Prefix::of(OpenFile(found->first, O_RDONLY), TextStream::kTellingBytes);
    mark.path = found->first;
    mark.is_rotated |= name_is_taken;
    mark.is_done = false;
    marks_.emplace(found->first, std::move(mark));
    return true;
  }

  /// While a file that has been read is being compressed, both forms are there.
  void hide_packed_copies() {
    std::erase_if(files_, [&](const Listing::value_type& file) {
      if (!has_packed_name(file.first) || marks_.contains(file.first)) return false;
      const auto plain = marks_.find(file.first.substr(0, file.first.rfind('.')));
      return plain != marks_.end() && plain->second.has_records && is_packed_copy(file.first, plain->first);
    });
  }

 private:
  FileMarks& marks_;
  Listing& files_;
  std::optional<Listing> unmarked_;
};

}  // namespace

void follow_files(FileMarks& marks, Listing& files, const SourceSettings& settings, const Warn& warn) {
  Follower follower(marks, files);
  std::vector<FileMark> gone;
  for (FileMark& mark : follower.take_strays()) {
    const auto file = files.find(mark.path);
    if (follower.follow(mark, file != files.end())) continue;
    if (file == files.end()) {
      gone.push_back(std::move(mark));
      continue;
    }
    const std::string what =
        shown_path(mark.path) +
        (file->second.size < mark.read.size ? " was truncated or replaced" : " was edited or replaced") +
        " after " + std::to_string(mark.read.size) + " bytes of it had been read";
    if (!settings.rereads_replaced_files) {
      throw InputError(
          what +
          "; to add all that it holds now, set on_replace = 'reread', or to have the rows always equal "
          "the files, use mode = 'mirror'");
    }
    warn(what + ", and is read again from its start");
  }
  follower.hide_packed_copies();
  std::ranges::sort(gone, std::greater(), [](const FileMark& mark) { return mark.status.changed; });
  gone.resize(std::min(gone.size(), kMostMarksOfGoneFiles));
  for (FileMark& mark : gone) marks.emplace(mark.path, mark);
}

}  // namespace deltaic::connectors
