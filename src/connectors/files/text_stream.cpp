#include "connectors/files/text_stream.hpp"

#include <zlib.h>
#include <zstd.h>

#include "deltaic/error.hpp"

namespace deltaic::connectors {

class TextStream::Decompressor {
 public:
  virtual ~Decompressor() = default;
  /// Moves both views past what it took and what it filled. False if the bytes are damaged.
  virtual bool run(std::span<char>& in, std::span<char>& out) = 0;

  bool is_inside_frame = false;
};

namespace {

constexpr std::size_t kCompressedBytes = 128 << 10;

class Gzip final : public TextStream::Decompressor {
 public:
  Gzip() {
    constexpr int kGzipHeader = 16;
    if (inflateInit2(&stream_, MAX_WBITS + kGzipHeader) != Z_OK) throw std::bad_alloc();
  }
  ~Gzip() override { inflateEnd(&stream_); }

  bool run(std::span<char>& in, std::span<char>& out) override {
    stream_.next_in = reinterpret_cast<Bytef*>(in.data());
    stream_.avail_in = static_cast<uInt>(in.size());
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = static_cast<uInt>(out.size());
    const int result = inflate(&stream_, Z_NO_FLUSH);
    in = in.last(stream_.avail_in);
    out = out.last(stream_.avail_out);
    is_inside_frame = result != Z_STREAM_END;
    // Files that were joined end to end are one file of several members.
    if (result == Z_STREAM_END) return inflateReset(&stream_) == Z_OK;
    return result == Z_OK || result == Z_BUF_ERROR;
  }

 private:
  z_stream stream_{};
};

class Zstd final : public TextStream::Decompressor {
 public:
  bool run(std::span<char>& in, std::span<char>& out) override {
    ZSTD_inBuffer from{in.data(), in.size(), 0};
    ZSTD_outBuffer to{out.data(), out.size(), 0};
    const std::size_t result = ZSTD_decompressStream(stream_.get(), &to, &from);
    in = in.subspan(from.pos);
    out = out.subspan(to.pos);
    is_inside_frame = result != 0;
    return ZSTD_isError(result) == 0;
  }

 private:
  std::unique_ptr<ZSTD_DStream, std::size_t (*)(ZSTD_DStream*)> stream_{ZSTD_createDStream(),
                                                                        ZSTD_freeDStream};
};

}  // namespace

TextStream::TextStream(const OpenFile& file, std::optional<std::string> encoding)
    : file_(file), encoding_(std::move(encoding)) {
  const std::string start = file.read_at(0, kTellingBytes);
  if (start.starts_with("\x1F\x8B")) decompressor_ = std::make_unique<Gzip>();
  if (start == "\x28\xB5\x2F\xFD") decompressor_ = std::make_unique<Zstd>();
  if (!decompressor_) choose_encoding(start);
}

TextStream::~TextStream() = default;

void TextStream::choose_encoding(std::string_view start) {
  using namespace std::string_view_literals;
  has_chosen_encoding_ = true;
  std::string name = duckdb::StringUtil::Lower(encoding_.value_or(""));
  // iconv reads the mark itself for the encodings that have one.
  if (!name.starts_with("utf-16") && !name.starts_with("utf16") && !name.starts_with("utf-32") &&
      !name.starts_with("ucs")) {
    if (start.starts_with(kByteOrderMark)) name = kUtf8;
    if (start.starts_with("\xFE\xFF")) name = "utf-16be";
    if (start.starts_with("\xFF\xFE")) name = start.starts_with("\xFF\xFE\0\0"sv) ? "utf-32le" : "utf-16le";
    if (start.starts_with("\0\0\xFE\xFF"sv)) name = "utf-32be";
  }
  encoding_ = name == "latin-1" ? "latin1" : name;
  if (!name.empty() && name != "utf8" && name != kUtf8 && name != "utf-8-sig")
    transcoder_.emplace(*encoding_);
}

bool TextStream::read_bytes(std::string& out, std::size_t size, std::uint64_t end) {
  const auto read_file = [&](std::string& to, std::size_t most) {
    const std::size_t before = to.size();
    file_.read_at(position_, std::min<std::uint64_t>(most, end - std::min(end, position_)), to);
    position_ += to.size() - before;
    return to.size() > before;
  };
  if (!decompressor_) return read_file(out, size);
  out.resize(out.size() + size);
  std::span<char> room = std::span(out).last(size);
  while (!room.empty()) {
    if (compressed_.empty() && !read_file(compressed_, kCompressedBytes) && !decompressor_->is_inside_frame)
      break;
    std::span<char> in = compressed_;
    const std::size_t before = room.size() + in.size();
    if (!decompressor_->run(in, room))
      throw InputError(file_.name() + " is damaged: it cannot be decompressed");
    compressed_.erase(0, compressed_.size() - in.size());
    if (room.size() + in.size() == before) break;
  }
  out.resize(out.size() - room.size());
  return room.size() < size;
}

bool TextStream::read(std::string& out, std::size_t size, std::uint64_t end) {
  if (!ahead_.empty()) {
    out += std::exchange(ahead_, {});
    return true;
  }
  if (has_chosen_encoding_ && !transcoder_) return read_bytes(out, size, end);
  if (!read_bytes(encoded_, size, end)) return false;
  if (!has_chosen_encoding_) choose_encoding(encoded_);
  if (!transcoder_) {
    out += std::exchange(encoded_, {});
  } else if (!transcoder_->convert(encoded_, out)) {
    throw WrongEncoding(file_.name() + " is not valid " + encoding_.value() + "; set another encoding");
  }
  return true;
}

bool TextStream::skip(std::uint64_t offset, std::uint64_t end) {
  if (is_plain()) {
    position_ = offset;
    return offset <= end;
  }
  std::string text;
  while (offset > text.size()) {
    offset -= text.size();
    text.clear();
    if (!read(text, kCompressedBytes, end)) return false;
  }
  ahead_ = text.substr(offset);
  return true;
}

bool TextStream::is_cut_off() const {
  return !encoded_.empty() || !compressed_.empty() || (decompressor_ && decompressor_->is_inside_frame);
}

}  // namespace deltaic::connectors
