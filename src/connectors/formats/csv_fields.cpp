#include "connectors/formats/csv_fields.hpp"

#include "connectors/formats/value_target.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

/// The quote that closes the one at `open`.
std::size_t closing_quote(std::string_view text, std::size_t open) {
  std::size_t quote = text.find('"', open + 1);
  while (quote != kNowhere && quote + 1 < text.size() && text[quote + 1] == '"')
    quote = text.find('"', quote + 2);
  return quote;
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
  const std::size_t close = closing_quote(rest_, 0);
  if (close == kNowhere) throw BadRecord("a quote is not closed");
  const std::string_view inner = rest_.substr(1, close - 1);
  rest_.remove_prefix(close + 1);
  if (inner.find('"') == kNowhere) return inner;
  unescaped_.clear();
  for (std::size_t i = 0; i < inner.size(); i += inner[i] == '"' ? 2 : 1) unescaped_ += inner[i];
  return unescaped_;
}

std::size_t end_of_csv_record(std::string_view text, char delimiter, char line_end) {
  std::size_t end = text.find(line_end);
  for (std::size_t from = 0;;) {
    const std::size_t quote = text.substr(0, end).find('"', from);
    if (quote == kNowhere) return end;
    std::size_t start = quote;
    while (start > 0 && text[start - 1] == ' ' && delimiter != ' ') --start;
    const bool opens = start == 0 || text[start - 1] == delimiter;
    const std::size_t last = opens ? closing_quote(text, quote) : quote;
    if (last == kNowhere) return kNowhere;
    from = last + 1;
    if (end < from) end = text.find(line_end, from);
  }
}

}  // namespace deltaic::connectors
