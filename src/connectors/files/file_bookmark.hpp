#pragma once

#include <map>

#include "connectors/files/file_mark.hpp"

namespace deltaic::connectors {

/// By path.
using FileMarks = std::map<std::string, FileMark>;

/// How far a source has read its files. It keeps the marks of those that are gone, since they may come back.
struct FileBookmark {
  FileMarks marks;
  /// Where the source was when the marks got their paths.
  std::string uri;
  /// Records were read that no mark stands for any more.
  bool has_lost_files = false;
  store::FileNumber last_number = 0;

  static FileBookmark decode(const std::string& bytes);
  std::string encode() const;

  /// Gives the marks the paths that their files have if they went along from `uri` to here.
  void move_to(const std::string& new_uri);

  enum class Found : std::uint8_t { kNone, kSome, kAll };
  /// How much of what was read is still among the files of a URI.
  Found find_in(const std::string& listed_uri) const;
  /// How many of the files at `uri` are new, have changed, or have not been read to their end.
  std::uint64_t count_unread() const;
};

/// Refuses a file whose format is not that of the others. A README beside JSON files would otherwise be read
/// as CSV.
class OneFormat {
 public:
  /// `mark` is one of `marks`.
  void check(const FileMarks& marks, const FileMark& mark);

 private:
  std::optional<FileMark> first_read_;
};

/// A bookmark of format 1 tells neither its URI nor whether files were lost. This fills in both, from what
/// the source's URI was and how many rows it has been given.
std::string upgrade_file_bookmark(const std::string& bookmark, const std::string& uri, std::uint64_t rows);

}  // namespace deltaic::connectors
