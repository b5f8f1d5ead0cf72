#include "connectors/formats/csv_layout.hpp"

#include "connectors/formats/shape.hpp"
#include "deltaic/error.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::size_t kSampledRecords = 200;
constexpr std::size_t kMostTitleLines = 10;

using Fields = std::vector<std::string>;

std::vector<Fields> sample_records(std::string_view text, char delimiter) {
  std::vector<Fields> records{{""}};
  bool quoted = false;
  for (std::size_t i = 0; i < text.size() && records.size() <= kSampledRecords; ++i) {
    auto& field = records.back().back();
    const char c = text[i];
    const char next = i + 1 < text.size() ? text[i + 1] : '\0';
    if (quoted && c == '"' && next == '"') {
      field += text[i++];
    } else if (c == '"' && (quoted || field.find_first_not_of(' ') == std::string::npos)) {
      quoted = !quoted;
    } else if (!quoted && c == delimiter) {
      records.back().emplace_back();
    } else if (quoted || (c != '\n' && c != '\r')) {
      field += c;
    } else if (c == '\n' || next != '\n') {
      records.push_back({""});
    }
  }

  return records;
}

std::size_t filled_fields(const Fields& record) {
  return std::ranges::count_if(
      record, [](const auto& field) { return field.find_first_not_of(" \t") != std::string::npos; });
}

/// How the file looks if it has this delimiter.
struct Reading {
  char delimiter;
  std::vector<Fields> records;
  std::size_t header = 0;
  /// The records from the header on that have the header's width, if it has more than one field.
  std::size_t fitting = 0;

  Reading(std::string_view text, char candidate)
      : delimiter(candidate), records(sample_records(text, candidate)) {
    header = first_with(1).value_or(0);
    // A title has one field. A lone name over rows that mostly have one field too is a header.
    const auto wide = first_with(2);
    const auto is_wide = [](const Fields& record) { return record.size() > 1; };
    const auto is_narrow = [](const Fields& record) {
      return record.size() == 1 && filled_fields(record) == 1;
    };
    if (wide && *wide <= header + kMostTitleLines && names_columns(records[*wide])) {
      const auto below = std::span(records).subspan(*wide + 1);
      if (std::ranges::count_if(below, is_wide) > std::ranges::count_if(below, is_narrow)) header = *wide;
    }
    const auto width = records[header].size();
    for (const auto& record : std::span(records).subspan(header))
      fitting += width > 1 && record.size() == width;
  }

  std::optional<std::size_t> first_with(std::size_t fields) const {
    for (std::size_t i = 0; i < records.size(); ++i) {
      if (filled_fields(records[i]) >= fields) return i;
    }
    return {};
  }

  static bool names_columns(const Fields& record) {
    return std::ranges::none_of(record, [](const std::string& field) {
      return !field.empty() && field.find_first_not_of("0123456789+-., ") == std::string::npos;
    });
  }
};

Reading best_reading(std::string_view text) {
  Reading best(text, ',');
  for (const char candidate : {'\t', ';', '|'}) {
    Reading other(text, candidate);
    if (other.fitting > best.fitting ||
        (other.fitting > 0 && other.fitting == best.fitting &&
         other.records[other.header].size() >= best.records[best.header].size())) {
      best = std::move(other);
    }
  }
  return best;
}

bool is_a_value(const std::string& field) {
  return parse_number(trimmed(field)) || parse_moment(trimmed(field), DateOrder::kDayFirst) ||
         parse_moment(trimmed(field), DateOrder::kMonthFirst);
}

void take_names(const std::string& file, const Fields& header, CsvLayout& layout) {
  layout.spaced =
      header.size() > 1 && std::ranges::all_of(std::span(header).subspan(1),
                                               [](const auto& name) { return name.starts_with(' '); });
  duckdb::identifier_set_t seen;
  for (const std::string& field : header) {
    std::string name(trimmed(field));
    if (!name.empty()) layout.named_width = layout.columns.size() + 1;
    if (name.empty()) name = "column" + std::to_string(layout.columns.size());
    if (!seen.emplace(name).second)
      throw InputError(file + " has two columns named \"" + name + "\"; its header must have distinct names");
    layout.columns.push_back(std::move(name));
  }
}

}  // namespace

std::optional<CsvLayout> find_layout(const std::string& file, std::string_view head,
                                     const SourceSettings& settings, std::optional<CsvChoice> choice,
                                     const Warn& warn) {
  constexpr std::string_view kHint = "sep=";
  std::optional<char> delimiter = choice ? choice->delimiter : settings.delimiter;
  if (head.starts_with(kHint) && head.find_first_of("\r\n") == kHint.size() + 1) {
    delimiter = delimiter.value_or(head[kHint.size()]);
    head.remove_prefix(kHint.size() + 1);  // What is left of the line counts as a blank one.
  }
  const Reading reading = delimiter ? Reading(head, *delimiter) : best_reading(head);
  const std::optional<std::size_t> first = reading.first_with(1);
  if (!first) return std::nullopt;
  CsvLayout layout{.delimiter = reading.delimiter, .has_header = settings.has_header.value_or(true)};
  layout.skipped_records = choice ? choice->skipped_records : layout.has_header ? reading.header : *first;
  const auto below = std::span(reading.records).subspan(layout.skipped_records + 1);
  layout.has_rows = !layout.has_header || std::ranges::any_of(below, filled_fields);
  const Fields& top = reading.records[layout.skipped_records];
  if (top.size() > kMostColumns)
    throw InputError(file + " has more than " + std::to_string(kMostColumns) + " columns");
  if (!layout.has_header) {
    take_names(file, settings.declared.empty() ? Fields(top.size()) : settings.declared, layout);
    layout.named_width = layout.columns.size();
    return layout;
  }
  const std::string line = "line " + std::to_string(layout.skipped_records + 1);
  if (const std::size_t values = std::ranges::count_if(top, is_a_value); values > 0 && !settings.has_header) {
    if (values == filled_fields(top) || is_a_value(top[0]))
      throw InputError(file + " " + line +
                       " looks like data, not like names of columns; set header to true or false");
    warn(file + ": " + line +
         " is taken as the header, although it holds a number or a date; if there is none, set header = "
         "false");
  }
  if (*first != layout.skipped_records)
    warn(file + ": " + line + " is taken as the header, and the lines above as a title");
  take_names(file, top, layout);
  return layout;
}

}  // namespace deltaic::connectors
