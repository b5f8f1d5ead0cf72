#include "wire/protocol/copy_format.hpp"

#include <charconv>

#include "wire/protocol/bytes.hpp"

namespace deltaic::wire {
namespace {

constexpr std::string_view kBinarySignature{"PGCOPY\n\xFF\r\n\0", 11};
constexpr std::string_view kEndOfData = "\\.";
/// Each is written as a backslash and the letter below it.
constexpr std::string_view kControls = "\b\f\n\r\t\v\\";
constexpr std::string_view kLetters = "bfnrtv\\";

void append_cell(const CopyFormat& format, std::string_view text, std::string& out) {
  if (format.sort == CopyFormat::Sort::kText) {
    for (const char c : text) {
      const std::size_t control = c < ' ' || c == '\\' ? kControls.find(c) : std::string_view::npos;
      if (control != std::string_view::npos || c == format.delimiter) out += '\\';
      out += control != std::string_view::npos ? kLetters[control] : c;
    }
    return;
  }
  const std::array signs{format.delimiter, format.quote, '\n', '\r'};
  if (text != format.null && text != kEndOfData && std::ranges::find_first_of(text, signs) == text.end())
    return static_cast<void>(out += text);
  out += format.quote;
  for (const char c : text) out.append(c == format.quote || c == format.escape ? 1 : 0, format.escape) += c;
  out += format.quote;
}

/// Reads what follows a backslash at `place`, and moves to its last character.
char unescaped(std::string_view line, std::size_t& place) {
  const char c = line[++place];
  const bool is_hex = c == 'x';
  const std::string_view digits = line.substr(place + (is_hex ? 1 : 0), is_hex ? 2 : 3);
  unsigned code = 0;
  if (const auto [end, error] =
          std::from_chars(digits.data(), digits.data() + digits.size(), code, is_hex ? 16 : 8);
      error == std::errc()) {
    place = end - line.data() - 1;
    return static_cast<char>(code);
  }
  const std::size_t letter = kLetters.find(c);
  return letter != std::string_view::npos ? kControls[letter] : c;
}

}  // namespace

CopyFormat CopyFormat::with(const std::map<std::string, std::string>& options) {
  const auto given = [&](const char* name, const std::string& otherwise) {
    return options.contains(name) ? options.at(name) : otherwise;
  };
  const auto sign = [&](const char* name, char otherwise) {
    const std::string text = given(name, {otherwise});
    if (text.size() != 1 || text == "\n" || text == "\r" ||
        std::isalnum(static_cast<unsigned char>(text[0])) != 0)
      throw Refusal(state::kBadSetting, std::string("the ") + name +
                                            " of a COPY must be one byte, and no letter, digit or line end");
    return text[0];
  };
  const std::string name = given("format", "text");
  if (name != "text" && name != "csv" && name != "binary")
    throw Refusal(state::kBadSetting, "a client's COPY has the format text, csv or binary, and not " + name);
  if (const std::string encoding = given("encoding", "utf8"); encoding != "utf8" && encoding != "utf-8")
    throw Refusal(state::kBadSetting, "a client's COPY has the encoding UTF8, and not " + encoding);
  const bool is_csv = name == "csv";
  const char quote = sign("quote", '"');
  const char delimiter = sign("delimiter", is_csv ? ',' : '\t');
  if (delimiter == (is_csv ? quote : '\\'))
    throw Refusal(state::kBadSetting, "the delimiter of a COPY cannot be its quote or its escape");
  return {is_csv           ? Sort::kCsv
          : name == "text" ? Sort::kText
                           : Sort::kBinary,
          delimiter,
          given("null", is_csv ? "" : "\\N"),
          !given("header", "").empty(),
          quote,
          sign("escape", quote)};
}

std::string CopyFormat::head(const std::vector<std::string>& names) const {
  // No flags, and no extension.
  if (is_binary()) return std::string(kBinarySignature).append(8, '\0');
  std::string line;
  for (std::size_t i = 0; has_header && i < names.size(); ++i) {
    append_cell(*this, names[i], line);
    line += i + 1 < names.size() ? delimiter : '\n';
  }
  return line;
}

void CopyFormat::append_row(std::span<const ColumnEncoder> columns, std::size_t row, std::string& out) const {
  if (is_binary()) {
    put<std::uint16_t>(out, columns.size());
    for (const ColumnEncoder& column : columns) column.append_sized(row, out);
    return;
  }
  std::string text;
  for (const ColumnEncoder& column : columns) {
    if (column.is_null(row)) {
      out += null;
    } else {
      text.clear();
      column.append(row, text);
      append_cell(*this, text, out);
    }
    out += &column != &columns.back() ? delimiter : '\n';
  }
}

void CopyReader::add(std::string_view bytes) {
  std::string_view rest = pending_.append(bytes);
  while (!has_ended_) {
    const std::size_t size = format_.is_binary() ? take_binary_row(rest) : take_line(rest, false);
    if (size == 0) break;
    rest.remove_prefix(size);
  }
  pending_.erase(0, has_ended_ ? pending_.size() : pending_.size() - rest.size());
  if (pending_.size() > longest_row_)
    throw Refusal(state::kPastLimit, "a row has more than " + std::to_string(longest_row_) + " bytes");
}

void CopyReader::finish() {
  if (format_.is_binary() && (!pending_.empty() || !has_begun_))
    throw Refusal(state::kBadCopy, "the data ends inside a row");
  if (!pending_.empty()) take_line(pending_, true);
}

std::size_t CopyReader::take_binary_row(std::string_view bytes) {
  ByteReader in(bytes, state::kBadCopy);
  const auto has = [&](std::size_t count) { return in.rest().size() >= count; };
  if (!has_begun_) {
    if (!has(kBinarySignature.size() + 8)) return 0;
    if (in.bytes(kBinarySignature.size()) != kBinarySignature || in.number<std::uint32_t>() >> 16 != 0)
      throw Refusal(state::kBadCopy, "the data does not start as the binary format does");
    const std::size_t extension = in.number<std::uint32_t>();
    has_begun_ = has(extension);
    return has_begun_ ? bytes.size() - in.rest().size() + extension : 0;
  }
  if (!has(2)) return 0;
  const auto count = in.number<std::int16_t>();
  has_ended_ = count < 0;
  if (has_ended_) return 0;
  // Nothing is copied before the row is whole, as it may come in many pieces.
  ByteReader ahead = in;
  for (int i = 0; i < count; ++i) {
    if (ahead.rest().size() < 4) return 0;
    const std::size_t size = std::max(0, ahead.number<std::int32_t>());
    if (ahead.rest().size() < size) return 0;
    ahead.bytes(size);
  }
  cells_.clear();
  for (int i = 0; i < count; ++i) cells_.emplace_back(in.value());
  take_row_(cells_);
  ++rows_;
  return bytes.size() - in.rest().size();
}

std::size_t CopyReader::take_line(std::string_view bytes, bool is_last) {
  const bool is_csv = format_.sort == CopyFormat::Sort::kCsv;
  for (; searched_ < bytes.size() && (is_quoted_ || bytes[searched_] != '\n'); ++searched_) {
    const char c = bytes[searched_];
    if (is_csv ? is_quoted_ && c == format_.escape && c != format_.quote : c == '\\') {
      ++searched_;
    } else if (is_csv && c == format_.quote) {
      is_quoted_ = !is_quoted_;
    }
  }
  if (searched_ >= bytes.size() && !is_last) return 0;
  if (is_quoted_) throw Refusal(state::kBadCopy, "a quote is not closed");
  std::string_view line = bytes.substr(0, std::exchange(searched_, 0));
  const std::size_t size = line.size() + 1;
  if (line.ends_with('\r')) line.remove_suffix(1);
  if (rows_ == 0 && line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
  has_ended_ = line == kEndOfData;
  if (!has_ended_ && (rows_ > 0 || !format_.has_header)) {
    cells_.clear();
    is_csv ? split_csv(line) : split_text(line);
    take_row_(cells_);
  }
  ++rows_;
  return size;
}

void CopyReader::split_text(std::string_view line) {
  for (std::size_t i = 0; i <= line.size(); ++i) {
    const std::size_t start = i;
    std::string text;
    for (; i < line.size() && line[i] != format_.delimiter; ++i)
      text += line[i] == '\\' && i + 1 < line.size() ? unescaped(line, i) : line[i];
    cells_.push_back(line.substr(start, i - start) == format_.null ? std::nullopt
                                                                   : std::optional(std::move(text)));
  }
}

void CopyReader::split_csv(std::string_view line) {
  for (std::size_t i = 0; i <= line.size(); ++i) {
    const std::size_t start = i;
    std::string text;
    for (bool is_quoted = false; i < line.size() && (is_quoted || line[i] != format_.delimiter); ++i) {
      const bool escapes = is_quoted && line[i] == format_.escape && i + 1 < line.size() &&
                           (line[i + 1] == format_.quote || line[i + 1] == format_.escape);
      if (escapes || line[i] != format_.quote) {
        text += line[escapes ? ++i : i];
      } else {
        is_quoted = !is_quoted;
      }
    }
    cells_.push_back(line.substr(start, i - start) == format_.null ? std::nullopt
                                                                   : std::optional(std::move(text)));
  }
}

}  // namespace deltaic::wire
