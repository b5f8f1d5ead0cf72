#include "connectors/files/file_bookmark.hpp"

#include <fcntl.h>

#include "connectors/contract/uri.hpp"
#include "connectors/files/listing.hpp"
#include "deltaic/error.hpp"

namespace deltaic::connectors {

FileBookmark FileBookmark::decode(const std::string& bytes) {
  store::RecordReader in(bytes);
  FileBookmark bookmark;
  for (FileMark& mark : in.list(FileMark::from)) bookmark.marks.emplace(mark.path, mark);
  bookmark.uri = in.text();
  bookmark.has_lost_files = in.flag();
  bookmark.last_number = in.number();
  return bookmark;
}

std::string FileBookmark::encode() const {
  store::RecordWriter out;
  out.list(marks, [](store::RecordWriter& item, const auto& entry) { entry.second.write(item); });
  out.bytes(uri);
  out.number(has_lost_files ? 1 : 0);
  out.number(last_number);
  return out.finish();
}

void FileBookmark::move_to(const std::string& new_uri) {
  std::filesystem::path from = std::exchange(uri, new_uri);
  std::filesystem::path to = new_uri;
  if (from.empty() || from == to) return;
  // A bucket's name stays with its scheme.
  const auto is_bucket = [](const std::filesystem::path& path) {
    return path.parent_path().string().ends_with(':');
  };
  while (from.has_relative_path() && from.filename() == to.filename() && !is_bucket(to)) {
    from = from.parent_path();
    to = to.parent_path();
  }
  const auto moved = [&](const std::filesystem::path& path) -> std::string {
    const std::filesystem::path rest = path.lexically_relative(from);
    if (rest.empty() || *rest.begin() == "..") return path;
    return rest == "." ? to : to / rest;
  };
  for (auto& [path, mark] : std::exchange(marks, {})) {
    mark.path = moved(mark.path);
    mark.former_path = moved(mark.former_path);
    marks.emplace(mark.path, mark);
  }
}

FileBookmark::Found FileBookmark::find_in(const std::string& listed_uri) const {
  const Listing files = list_files(listed_uri).value_or(Listing{});
  bool has_any = false;
  bool has_all = !has_lost_files;
  for (const auto& [path, mark] : marks) {
    if (!mark.has_records) continue;
    const auto file = files.find(path);
    const bool is_there =
        file != files.end() && file->second.is_regular &&
        ((file->second == mark.status && !mark.is_unchecked) || mark.starts(OpenFile(path, O_RDONLY)));
    has_any |= is_there;
    has_all &= is_there;
  }
  return has_all ? Found::kAll : has_any ? Found::kSome : Found::kNone;
}

std::uint64_t FileBookmark::count_unread() const {
  return std::ranges::count_if(list_files(uri).value_or(Listing{}), [&](const Listing::value_type& file) {
    const auto& [path, status] = file;
    const auto found = marks.find(path);
    if (found == marks.end()) return status.size > 0;
    const FileMark& mark = found->second;
    // One that was only touched, or copied with its project, has nothing new.
    const bool is_same =
        mark.status == status || (mark.status.size == status.size && mark.starts(OpenFile(path, O_RDONLY)));
    return status.size > 0 && !(mark.is_done && is_same);
  });
}

void OneFormat::check(const FileMarks& marks, const FileMark& mark) {
  const auto family = [](const FileMark& of) { return std::max(of.framing.kind, Framing::Kind::kJsonArray); };
  if (!first_read_) {
    const auto earlier = std::ranges::find_if(
        marks, [&](const auto& other) { return other.second.has_records && &other.second != &mark; });
    first_read_ = earlier != marks.end() ? earlier->second : mark;
  }
  if (family(*first_read_) != family(mark))
    throw InputError(shown_path(first_read_->path) + " and " + shown_path(mark.path) +
                     " are in different formats; name one kind with a glob");
}

std::string upgrade_file_bookmark(const std::string& bookmark, const std::string& uri, std::uint64_t rows) {
  FileBookmark upgraded = FileBookmark::decode(bookmark);
  if (!upgraded.uri.empty()) return bookmark;
  upgraded.uri = uri;
  std::uint64_t most_rows = 0;
  for (const auto& [path, mark] : upgraded.marks) {
    const Framing::Kind kind = mark.framing.kind;
    const bool has_a_line_each = kind == Framing::Kind::kJsonLines || kind == Framing::Kind::kCsv;
    const std::uint64_t not_rows = kind == Framing::Kind::kCsv && mark.line > 1 ? 2 : 1;
    most_rows += has_a_line_each ? mark.line - not_rows + (mark.ends_open ? 1 : 0) : mark.offset;
  }
  upgraded.has_lost_files = most_rows < rows;
  return upgraded.encode();
}

}  // namespace deltaic::connectors
