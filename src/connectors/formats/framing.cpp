#include "connectors/formats/framing.hpp"

#include "connectors/formats/csv_fields.hpp"
#include "connectors/formats/encoding.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::size_t kNotFound = std::string_view::npos;

/// The size of the object that `text` starts with, if it ends.
std::size_t object_size(std::string_view text) {
  int depth = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') {
      // A string cannot span lines, so a stray quote spoils only its own.
      for (++i; i < text.size() && text[i] != '"' && text[i] != '\n'; ++i) i += text[i] == '\\' ? 1 : 0;
    } else if (text[i] == '{') {
      ++depth;
    } else if (text[i] == '}' && --depth == 0) {
      return i + 1;
    }
  }
  return kNotFound;
}

/// The same for an element of an array that is no object.
std::size_t element_size(std::string_view text) {
  int depth = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (i > 0 && depth == 0 && (c == ',' || c == ']' || c == '\n' || c == '{')) return i;
    if (c == '"') {
      for (++i; i < text.size() && text[i] != '"' && text[i] != '\n'; ++i) i += text[i] == '\\' ? 1 : 0;
    } else if (c == '[') {
      ++depth;
    } else if (c == ']' && --depth == 0) {
      return i + 1;
    }
  }
  return kNotFound;
}

class Framer {
 public:
  Framer(std::string_view text, const Framing& framing, bool is_last, std::uint64_t& line,
         std::vector<Block::Record>& records)
      : text_(text), framing_(framing), is_last_(is_last), line_(line), records_(records) {}

  std::size_t lines(std::size_t width) {
    const bool is_csv = framing_.kind == Framing::Kind::kCsv;
    const bool has_quotes = is_csv && text_.find('"') != kNotFound;
    const char escape = framing_.escape != 0 ? framing_.escape : '"';
    std::size_t start = 0;
    while (start < text_.size()) {
      // Files that were joined end to end have a mark each.
      const std::string_view rest =
          text_.substr(start + (text_.substr(start).starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
      const std::size_t end = has_quotes
                                  ? end_of_csv_record(rest, framing_.delimiter, escape, framing_.line_end)
                                  : rest.find(framing_.line_end);
      if (end == kNotFound && !is_last_ &&
          (is_csv || !rest.starts_with('{') || object_size(rest) == kNotFound))
        break;
      std::string_view record = rest.substr(0, end);
      start =
          end == kNotFound ? text_.size() : static_cast<std::size_t>(rest.data() - text_.data()) + end + 1;
      while (record.ends_with('\r')) record.remove_suffix(1);
      if (!is_blank(record, is_csv) || (is_csv && is_row_of_nulls(record, width) && !rest.empty()))
        add(record);
      line_ += (end != kNotFound ? 1 : 0) + (has_quotes ? std::ranges::count(record, framing_.line_end) : 0);
    }
    return start;
  }

  std::size_t objects() {
    const bool is_array = framing_.kind == Framing::Kind::kJsonArray;
    std::size_t done = 0;
    for (std::size_t start = 0; (start = next_element(done, is_array)) != kNotFound;) {
      const std::string_view rest = text_.substr(start);
      const std::size_t size = rest[0] == '{' ? object_size(rest)
                               : is_array     ? element_size(rest)
                                              : rest.find_first_of(",\n{");
      if (size == kNotFound && !is_last_) break;
      line_ += std::ranges::count(text_.substr(done, start - done), '\n');
      const std::string_view record = rest.substr(0, size);
      add(record);
      line_ += std::ranges::count(record, '\n');
      done = start + record.size();
    }
    return done;
  }

 private:
  bool is_blank(std::string_view line, bool is_csv) const {
    return std::ranges::all_of(line, [&](char c) {
      return c == ' ' || c == '\t' || c == '\x1A' || (is_csv && c == framing_.delimiter);
    });
  }

  bool is_row_of_nulls(std::string_view blank, std::size_t width) const {
    return blank.find('\x1A') == kNotFound &&
           std::cmp_greater_equal(std::ranges::count(blank, framing_.delimiter) + 1, width);
  }

  /// From the start of the text or the end of an element. Arrays may follow one another, but a bracket inside
  /// one starts an element.
  std::size_t next_element(std::size_t from, bool is_array) const {
    bool is_inside = false;
    for (; from < text_.size(); ++from) {
      const char c = text_[from];
      if (is_array && (c == ',' || c == ']' || (c == '[' && !is_inside))) {
        is_inside = c != ']';
      } else if (std::string_view(" \t\r\n,\xEF\xBB\xBF").find(c) == kNotFound) {
        return from;
      }
    }
    return kNotFound;
  }

  void add(std::string_view record) {
    records_.push_back({{static_cast<std::uint32_t>(record.data() - text_.data()),
                         static_cast<std::uint32_t>(record.size())},
                        line_});
  }

  std::string_view text_;
  const Framing& framing_;
  bool is_last_;
  std::uint64_t& line_;
  std::vector<Block::Record>& records_;
};

}  // namespace

Framing::Kind json_framing(std::string_view head) {
  head.remove_prefix(std::min(head.find_first_not_of(" \t\r\n"), head.size()));
  if (head.starts_with('[')) return Framing::Kind::kJsonArray;
  const std::size_t line_end = head.find('\n');
  if (!head.starts_with('{')) return head.empty() ? Framing::Kind::kUnknown : Framing::Kind::kJsonLines;
  const std::string_view line = trimmed(head.substr(0, line_end));
  const std::size_t size = object_size(line);
  if (size != kNotFound) {
    const std::string_view after = trimmed(line.substr(size));
    return after.starts_with('{') || after.starts_with(',') ? Framing::Kind::kJsonObjects
                                                            : Framing::Kind::kJsonLines;
  }
  if (line_end == kNotFound || line_end + 1 == head.size()) return Framing::Kind::kUnknown;
  // If the next line starts another object, the first is only broken.
  return head[line_end + 1] == '{' ? Framing::Kind::kJsonLines : Framing::Kind::kJsonObjects;
}

std::size_t find_records(std::string_view text, const Framing& framing, std::size_t width, bool is_last,
                         std::uint64_t& line, std::vector<Block::Record>& records) {
  Framer framer(text, framing, is_last, line, records);
  const bool by_lines = framing.kind == Framing::Kind::kCsv || framing.kind == Framing::Kind::kJsonLines;
  return by_lines ? framer.lines(width) : framer.objects();
}

}  // namespace deltaic::connectors
