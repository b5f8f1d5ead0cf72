#include "connectors/files/file_mark.hpp"

#include "base/hash.hpp"

namespace deltaic::connectors {

Prefix Prefix::of(const OpenFile& file, std::uint64_t size) {
  constexpr std::uint64_t kHeadBytes = 1 << 20;
  constexpr std::uint64_t kTailBytes = 4 << 10;
  const std::uint64_t head = std::min(size, kHeadBytes);
  const std::uint64_t tail = std::min(size - head, kTailBytes);
  std::string bytes;
  bytes.reserve(head + tail);
  file.read_at(0, head, bytes);
  file.read_at(size - tail, tail, bytes);
  return {size, hash64(bytes)};
}

void FileMark::write(store::RecordWriter& out) const {
  out.bytes(path);
  for (const std::uint64_t number : {status.inode, status.size, static_cast<std::uint64_t>(status.changed),
                                     read.size, read.hash, offset, line})
    out.number(number);
  out.number(static_cast<std::uint64_t>(framing.kind));
  out.bytes(std::string{framing.delimiter, framing.line_end});
  out.number(skipped_records);
  for (const bool flag : {has_records, ends_open, is_done, is_rotated}) out.number(flag ? 1 : 0);
}

FileMark FileMark::from(store::RecordReader& in) {
  FileMark mark{in.text(),
                {in.number(), in.number(), static_cast<std::int64_t>(in.number())},
                {in.number(), in.number()},
                in.number(),
                in.number()};
  mark.framing.kind = static_cast<Framing::Kind>(in.number());
  const std::string characters = in.text();
  mark.framing.delimiter = characters.at(0);
  mark.framing.line_end = characters.at(1);
  mark.skipped_records = in.number();
  for (bool* flag : {&mark.has_records, &mark.ends_open, &mark.is_done, &mark.is_rotated}) *flag = in.flag();
  return mark;
}

}  // namespace deltaic::connectors
