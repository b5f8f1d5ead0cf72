#pragma once

#include "connectors/files/open_file.hpp"
#include "connectors/formats/encoding.hpp"
#include "deltaic/error.hpp"

namespace deltaic::connectors {

struct WrongEncoding : InputError {
  using InputError::InputError;
};

/// The text of a file that may still grow, decompressed, and turned into UTF-8 if it has another encoding.
class TextStream {
 public:
  static constexpr const char* kUtf8 = "utf-8";
  /// Enough to tell compression and a byte-order mark.
  static constexpr std::size_t kTellingBytes = 4;

  /// A byte-order mark tells the encoding, and else `encoding` does. UTF-8 is passed on unchecked.
  TextStream(const OpenFile& file, std::optional<std::string> encoding);
  ~TextStream();

  /// Appends about `size` bytes of text, from the file's bytes before `end`. False if there were none. Bytes
  /// that the encoding lacks are a `WrongEncoding`, once the text before them has been appended.
  bool read(std::string& out, std::size_t size, std::uint64_t end);
  /// Moves to an offset in the text, from the start. False if the text is shorter.
  bool skip(std::uint64_t offset, std::uint64_t end);

  /// Whether the text is the file's own bytes. Known after the first read or skip.
  bool is_plain() const { return !decompressor_ && !transcoder_; }
  bool is_compressed() const { return decompressor_ != nullptr; }
  /// In lower case. Known by then too.
  std::string encoding() const { return transcoder_ ? *encoding_ : kUtf8; }
  /// Whether what has been read stops inside a compressed frame or a character.
  bool is_cut_off() const;
  /// Whether it stops at the end of a compressed frame.
  bool has_ended_frame() const { return decompressor_ && !is_cut_off(); }
  /// How many of the file's bytes it has taken.
  std::uint64_t position() const { return position_; }

  class Decompressor;

 private:
  bool read_bytes(std::string& out, std::size_t size, std::uint64_t end);
  void choose_encoding(std::string_view start);

  const OpenFile& file_;
  std::optional<std::string> encoding_;
  std::uint64_t position_ = 0;
  std::unique_ptr<Decompressor> decompressor_;
  std::string compressed_;
  bool has_chosen_encoding_ = false;
  std::optional<Transcoder> transcoder_;
  std::string encoded_;
  /// Text that `skip` read too far.
  std::string ahead_;
};

}  // namespace deltaic::connectors
