#include "connectors/formats/csv_fields.hpp"

#include "connectors/formats/value_target.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

/// The quote that closes the one at `open`.
std::size_t closing_quote(std::string_view text, std::size_t open, char escape) {
  if (escape != '"') {
    for (std::size_t i = open + 1; i < text.size(); ++i) {
      if (text[i] == '"' && !text.substr(i + 1).starts_with('"')) return i;
      if (text[i] == '"' || text[i] == escape) ++i;
    }
    return kNowhere;
  }
  std::size_t quote = text.find('"', open + 1);
  while (quote != kNowhere && quote + 1 < text.size() && text[quote + 1] == '"')
    quote = text.find('"', quote + 2);
  return quote;
}

std::size_t count_fitting(std::string_view text, char delimiter, char escape, char line_end,
                          std::size_t width) {
  std::size_t fitting = 0;
  while (!text.empty()) {
    std::string_view record = text.substr(0, end_of_csv_record(text, delimiter, escape, line_end));
    text.remove_prefix(std::min(record.size() + 1, text.size()));
    while (record.ends_with('\r')) record.remove_suffix(1);
    try {
      std::size_t count = 0;
      std::size_t used = 0;
      for (CsvFields fields(record, delimiter, escape); const auto field = fields.next();) {
        ++count;
        if (!field->empty()) used = count;
      }
      fitting += used <= width && width <= count ? 1 : 0;
    } catch (const BadRecord&) {
      continue;
    }
  }
  return fitting;
}

}  // namespace

std::optional<std::string_view> CsvFields::next() {
  if (is_done_) return std::nullopt;
  std::size_t end = 0;
  while (end < rest_.size() && rest_[end] == ' ' && delimiter_ != ' ') ++end;
  std::string_view field;
  if (end < rest_.size() && rest_[end] == '"') {
    rest_.remove_prefix(end);
    field = unquote();
    for (end = 0; end < rest_.size() && rest_[end] != delimiter_; ++end) {
      if (rest_[end] != ' ')
        throw BadRecord("text follows the closing quote of a field; a quote inside one must be doubled");
    }
  } else {
    while (end < rest_.size() && rest_[end] != delimiter_) ++end;
    field = rest_.substr(0, end);
  }
  is_done_ = end == rest_.size();
  if (!is_done_) rest_.remove_prefix(end + 1);
  return field;
}

std::string_view CsvFields::unquote() {
  const std::size_t close = closing_quote(rest_, 0, escape_);
  if (close == kNowhere) throw BadRecord("a quote is not closed");
  const std::string_view inner = rest_.substr(1, close - 1);
  rest_.remove_prefix(close + 1);
  if (inner.find('"') == kNowhere && (escape_ == '"' || inner.find(escape_) == kNowhere)) return inner;
  unescaped_.clear();
  for (std::size_t i = 0; i < inner.size(); ++i) {
    const auto is_special = [&](std::size_t at) {
      return at < inner.size() && (inner[at] == '"' || inner[at] == escape_);
    };
    if (is_special(i) && is_special(i + 1)) ++i;
    unescaped_ += inner[i];
  }
  return unescaped_;
}

std::size_t end_of_csv_record(std::string_view text, char delimiter, char escape, char line_end) {
  std::size_t end = text.find(line_end);
  for (std::size_t from = 0;;) {
    const std::size_t quote = text.substr(0, end).find('"', from);
    if (quote == kNowhere) return end;
    std::size_t start = quote;
    while (start > 0 && text[start - 1] == ' ' && delimiter != ' ') --start;
    const bool opens = start == 0 || text[start - 1] == delimiter;
    const std::size_t last = opens ? closing_quote(text, quote, escape) : quote;
    if (last == kNowhere) return kNowhere;
    from = last + 1;
    if (end < from) end = text.find(line_end, from);
  }
}

char find_escape(std::string_view text, char delimiter, char line_end, std::size_t width) {
  if (text.find("\\\"") == kNowhere) return 0;
  const std::size_t doubled = count_fitting(text, delimiter, '"', line_end, width);
  const std::size_t escaped = count_fitting(text, delimiter, '\\', line_end, width);
  return doubled == escaped ? '\0' : doubled > escaped ? '"' : '\\';
}

}  // namespace deltaic::connectors
