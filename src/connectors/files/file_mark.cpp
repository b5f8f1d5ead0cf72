#include "connectors/files/file_mark.hpp"

#include <fcntl.h>

#include "base/hash.hpp"
#include "connectors/files/rotated_names.hpp"
#include "connectors/files/text_stream.hpp"
#include "deltaic/error.hpp"

namespace deltaic::connectors {

namespace {

constexpr std::uint64_t kHeadBytes = 1 << 20;
constexpr std::uint64_t kTailBytes = 4 << 10;
constexpr std::uint64_t kDigestChunk = 128 << 10;

}  // namespace

Prefix Prefix::of(const OpenFile& file, std::uint64_t size) {
  const std::uint64_t head = std::min(size, kHeadBytes);
  const std::uint64_t tail = std::min(size - head, kTailBytes);
  std::string bytes;
  bytes.reserve(head + tail);
  file.read_at(0, head, bytes);
  file.read_at(size - tail, tail, bytes);
  return {size, hash64(bytes)};
}

bool Prefix::starts_unpacked(const OpenFile& file) const {
  const std::uint64_t end = file.status().size;
  std::string bytes;
  const auto take = [&](std::uint64_t offset, std::uint64_t count) {
    TextStream stream(file, "utf8");
    const std::size_t wanted = bytes.size() + count;
    bool has_more = !stream.is_plain() && stream.skip(offset, end);
    while (has_more && bytes.size() < wanted) has_more = stream.read(bytes, wanted - bytes.size(), end);
    bytes.resize(std::min(bytes.size(), wanted));
    return has_more;
  };
  const std::uint64_t head = std::min(size, kHeadBytes);
  const std::uint64_t tail = std::min(size - head, kTailBytes);
  return take(0, head) && (tail == 0 || take(size - tail, tail)) && hash64(bytes) == hash;
}

std::optional<Digest> Digest::extended(const OpenFile& file, std::uint64_t end) const {
  if (end < size) return Digest{}.extended(file, end);
  Digest next = *this;
  std::string bytes;
  for (std::uint64_t start = size - size % kDigestChunk; start < end; start += kDigestChunk) {
    const std::uint64_t count = std::min(kDigestChunk, end - start);
    bytes.clear();
    file.read_at(start, count, bytes);
    if (bytes.size() < count) return std::nullopt;
    if (start < size && XXH3_64bits_withSeed(bytes.data(), size - start, chunks) != all) return std::nullopt;
    next.all = XXH3_64bits_withSeed(bytes.data(), count, next.chunks);
    if (count == kDigestChunk) next.chunks = next.all;
  }
  next.size = end;
  return next;
}

void FileMark::move_to(const std::string& new_path) {
  // The offset is one in the text, and holds for both forms.
  if (has_packed_name(new_path) && !has_packed_name(path) && !read.starts(OpenFile(new_path, O_RDONLY))) {
    read = Prefix::of(OpenFile(new_path, O_RDONLY), TextStream::kTellingBytes);
    digest = {};
  }
  path = new_path;
  is_done = is_unchecked = is_gone = false;
}

bool FileMark::has_longer_last_record(const OpenFile& file) const {
  if (!ends_open) return false;
  TextStream text(file, framing.encoding.empty() ? std::nullopt : std::optional(framing.encoding));
  const std::uint64_t end = file.status().size;
  std::string next;
  try {
    for (bool has_more = text.skip(offset, end); has_more && next.empty();)
      has_more = text.read(next, TextStream::kTellingBytes, end);
  } catch (const WrongEncoding&) {  // NOLINT(bugprone-empty-catch): reading the file reports it.
  }
  return next.find_first_not_of("\r\n") == 0;
}

void FileMark::write(store::RecordWriter& out) const {
  out.bytes(path);
  for (const std::uint64_t number : {status.inode, status.size, static_cast<std::uint64_t>(status.changed),
                                     read.size, read.hash, offset, line})
    out.number(number);
  out.number(static_cast<std::uint64_t>(framing.kind));
  out.bytes(std::string{framing.delimiter, framing.line_end, framing.escape} + framing.encoding);
  out.number(skipped_records);
  for (const bool flag : {has_records, ends_open, is_done, is_rotated}) out.number(flag ? 1 : 0);
  for (const std::uint64_t number : {digest.size, digest.chunks, digest.all}) out.number(number);
  out.number(is_unchecked ? 1 : 0);
  out.bytes(former_path);
  out.number(static_cast<std::uint64_t>(rotated_until));
  out.number(origin.file);
  out.bytes(origin.name);
  for (const bool flag : {has_unknown_rows, is_gone, has_former_rows}) out.number(flag ? 1 : 0);
}

FileMark FileMark::from(store::RecordReader& in) {
  FileMark mark{in.text(),
                {in.number(), in.number(), static_cast<std::int64_t>(in.number())},
                {in.number(), in.number()},
                in.number(),
                in.number()};
  mark.framing.kind = static_cast<Framing::Kind>(in.number());
  const std::string characters = in.text();
  if (characters.size() < 2) throw StoreError("the place of a source in " + mark.path + " is damaged");
  mark.framing.delimiter = characters[0];
  mark.framing.line_end = characters[1];
  mark.framing.escape = characters[2];
  mark.framing.encoding = characters.substr(std::min<std::size_t>(characters.size(), 3));
  mark.skipped_records = in.number();
  for (bool* flag : {&mark.has_records, &mark.ends_open, &mark.is_done, &mark.is_rotated}) *flag = in.flag();
  mark.digest = {in.number(), in.number(), in.number()};
  mark.is_unchecked = in.flag();
  mark.former_path = in.text();
  mark.rotated_until = static_cast<std::int64_t>(in.number());
  mark.origin = {in.number(), in.text()};
  for (bool* flag : {&mark.has_unknown_rows, &mark.is_gone, &mark.has_former_rows}) *flag = in.flag();
  mark.has_unknown_rows |= mark.has_records && mark.origin.file == 0;
  return mark;
}

}  // namespace deltaic::connectors
