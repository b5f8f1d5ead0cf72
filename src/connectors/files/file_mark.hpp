#pragma once

#include "connectors/files/open_file.hpp"
#include "connectors/formats/framing.hpp"
#include "store/catalog/origin.hpp"
#include "store/files/record.hpp"

namespace deltaic::connectors {

/// Tells whether a file still starts with the bytes that it had, by the first megabyte and the last 4 KB of
/// them.
struct Prefix {
  std::uint64_t size = 0;
  std::uint64_t hash = 0;

  static Prefix of(const OpenFile& file, std::uint64_t size);
  bool starts(const OpenFile& file) const {
    return size == 0 || (file.status().size >= size && of(file, size).hash == hash);
  }
  /// Whether the file is compressed, and what it holds starts with them.
  bool starts_unpacked(const OpenFile& file) const;
};

/// Covers every byte at the start of a file, and can be extended without reading them all again.
struct Digest {
  std::uint64_t size = 0;
  /// Of the whole chunks, and of those with the rest.
  std::uint64_t chunks = 0;
  std::uint64_t all = 0;

  /// That of the file's first `end` bytes. None if it is shorter, or the part that is read again has changed.
  std::optional<Digest> extended(const OpenFile& file, std::uint64_t end) const;
  bool starts(const OpenFile& file) const { return Digest{}.extended(file, size) == *this; }
  bool operator==(const Digest&) const = default;
};

/// How far a source has read one file.
struct FileMark {
  std::string path;
  /// As it was when it was last read.
  FileStatus status;
  Prefix read;
  /// After the last record: in the text, or in rows for Parquet.
  std::uint64_t offset = 0;
  std::uint64_t line = 1;
  Framing framing;
  std::size_t skipped_records = 0;
  bool has_records = false;
  /// The last record was taken without its line end.
  bool ends_open = false;
  /// Nothing was left unread.
  bool is_done = false;
  /// Another file has taken its name, so it will not grow.
  bool is_rotated = false;
  /// Of the same bytes as `read`, which is the quick test.
  Digest digest;
  /// The file has grown since `digest` was last compared with it.
  bool is_unchecked = false;
  /// Of a rotated file: the name that it had.
  std::string former_path;
  /// When the newest of the files that were rotated away from this name, and read, last changed.
  std::int64_t rotated_until = 0;
  /// What its rows know it as, from its first block on.
  store::Origin origin;
  /// Release 0.1 read some of its records, and their rows do not know their file.
  bool has_unknown_rows = false;
  /// It was not there at the last look.
  bool is_gone = false;
  /// Some of its rows are from a text that it no longer has.
  bool has_former_rows = false;

  /// Goes on in another file that has the same text, perhaps compressed since.
  void move_to(const std::string& new_path);
  /// The mark with which the file is read again from its start.
  FileMark restarted() const {
    return {.path = path,
            .origin = origin,
            .has_unknown_rows = has_unknown_rows,
            .has_former_rows = has_former_rows};
  }
  /// Whether the file starts with every byte that was read.
  bool starts(const OpenFile& file) const { return read.starts(file) && digest.starts(file); }
  /// Whether a record that was taken without its line end goes on, as when `2,2` was corrected to `2,25`.
  bool has_longer_last_record(const OpenFile& file) const;

  void write(store::RecordWriter& out) const;
  static FileMark from(store::RecordReader& in);
};

}  // namespace deltaic::connectors
