#include "connectors/formats/csv_layout.hpp"

#include "connectors/formats/encoding.hpp"
#include "connectors/formats/key_names.hpp"
#include "connectors/formats/shape.hpp"
#include "connectors/formats/written_number.hpp"
#include "deltaic/error.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::size_t kSampledRecords = 200;
constexpr std::size_t kMostTitleLines = 50;

using Fields = std::vector<std::string>;

std::vector<Fields> sample_records(std::string_view text, char delimiter, char escape) {
  std::vector<Fields> records{{""}};
  bool quoted = false;
  for (std::size_t i = 0; i < text.size() && records.size() <= kSampledRecords; ++i) {
    auto& field = records.back().back();
    const char c = text[i];
    const char next = i + 1 < text.size() ? text[i + 1] : '\0';
    if (quoted && ((c == '"' && next == '"') || (c == escape && (next == '"' || next == escape)))) {
      field += text[++i];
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

/// Without the empty fields at its end.
std::size_t used_width(const Fields& record) {
  std::size_t width = record.size();
  while (width > 0 && trimmed(record[width - 1]).empty()) --width;
  return width;
}

bool is_a_value(const std::string& field) {
  const std::string_view text = trimmed(field);
  return parse_number(text) || plain_amount(text) || parse_moment(text, DateOrder::kDayFirst) ||
         parse_moment(text, DateOrder::kMonthFirst) || parse_time_of_day(text);
}

/// Whether some field is a name above nothing but numbers or times.
bool heads_values(const Fields& top, std::span<const Fields> below) {
  for (std::size_t column = 0; column < top.size(); ++column) {
    if (trimmed(top[column]).empty() || is_a_value(top[column]) || is_missing_marker(trimmed(top[column])))
      continue;
    const auto has_value = [&](const Fields& row) { return column < row.size() && is_a_value(row[column]); };
    const auto has_text = [&](const Fields& row) {
      return row.size() >= top.size() && !has_value(row) && !trimmed(row[column]).empty() &&
             !is_missing_marker(trimmed(row[column])) && row != top;
    };
    if (std::ranges::any_of(below, has_value) && std::ranges::none_of(below, has_text)) return true;
  }
  return false;
}

/// Whether its values are years that follow one another, as over the columns of a report.
bool has_rising_periods(const Fields& top) {
  std::vector<std::int64_t> periods;
  for (const std::string& field : top) {
    const std::string_view text = trimmed(field);
    const bool is_year = text.size() == 4 && text > "1900" && text < "2100" &&
                         text.find_first_not_of("0123456789") == text.npos;
    if (!is_year && is_a_value(field)) return false;
    if (is_year) periods.push_back(std::stoi(field));
  }
  return periods.size() > 1 && std::ranges::adjacent_find(periods, [](auto year, auto next) {
                                 return next != year + 1;
                               }) == periods.end();
}

/// How the file looks if it has this delimiter.
struct Reading {
  char delimiter;
  std::vector<Fields> records;
  std::size_t header = 0;
  /// The records from the header on that have the header's width, if it has more than one field.
  std::size_t fitting = 0;

  Reading(std::string_view text, char candidate, char escape)
      : delimiter(candidate), records(sample_records(text, candidate, escape)) {
    const std::size_t first = header = first_filled().value_or(0);
    for (std::size_t i = first + 1; i < records.size() && i <= first + kMostTitleLines; ++i) {
      if (is_header_under_title(i)) header = i;
    }
    const auto width = records[header].size();
    for (const auto& record : std::span(records).subspan(header))
      fitting += width > 1 && record.size() == width;
  }

  std::optional<std::size_t> first_filled() const {
    const auto found = std::ranges::find_if(records, filled_fields);
    return found == records.end() ? std::nullopt : std::optional<std::size_t>(found - records.begin());
  }

  /// Nothing above it may have the shape of the table, since a real header or row would then be lost.
  bool is_header_under_title(std::size_t number) const {
    const Fields& top = records[number];
    const auto above = std::span(records).first(number);
    const auto below = std::span(records).subspan(number + 1);
    const auto is_comment = [](const Fields& line) {
      return line[0].starts_with("# ") || line[0].starts_with("##");
    };
    const auto has_other_shape = [&](const Fields& line) {
      return used_width(line) < used_width(top) || (used_width(line) > top.size());
    };
    if (filled_fields(top) < 2 || top[0].starts_with("# ") ||
        !std::ranges::all_of(above,
                             [&](const Fields& line) { return has_other_shape(line) || is_comment(line); }))
      return false;
    const auto is_name = [](const std::string& field) {
      return !is_a_value(field) && !is_missing_marker(trimmed(field));
    };
    if (!std::ranges::all_of(top, is_name) && !has_rising_periods(top)) return false;
    const auto fits = [&](const Fields& row) {
      return row.size() >= used_width(top) && used_width(row) <= top.size();
    };
    const auto misfits = [&](const Fields& row) { return filled_fields(row) > 0 && !fits(row); };
    if (std::ranges::count_if(below, fits) <= std::ranges::count_if(below, misfits)) return false;
    if (std::ranges::all_of(above, [](const Fields& line) { return filled_fields(line) <= 1; })) return true;
    const bool is_set_apart = filled_fields(above.back()) == 0 || is_comment(above.back());
    return (is_set_apart && std::ranges::all_of(above, has_other_shape)) || heads_values(top, below);
  }
};

Reading best_reading(std::string_view text, char escape) {
  Reading best(text, ',', escape);
  for (const char candidate : {'\t', ';', '|'}) {
    Reading other(text, candidate, escape);
    if (other.fitting > best.fitting ||
        (other.fitting > 0 && other.fitting == best.fitting &&
         other.records[other.header].size() >= best.records[best.header].size())) {
      best = std::move(other);
    }
  }
  return best;
}

void check_names(const std::string& place, const Fields& top) {
  for (const std::string& field : top) {
    if (!is_utf8(field)) throw InputError(place + ": it is not valid UTF-8; set encoding");
    if (field.find('\0') != std::string::npos)
      throw InputError(
          place + " has a NUL in the name of a column; if the file is UTF-16, give that as its encoding");
  }
}

bool looks_like_data(const Fields& top, std::span<const Fields> below, const Fields& listed) {
  const auto is_listed = [&](const std::string& field) {
    return find_key(listed, trimmed(field), {}).has_value();
  };
  return std::ranges::any_of(top, is_a_value) && !heads_values(top, below) &&
         (is_a_value(top[0]) || !has_rising_periods(top)) && std::ranges::none_of(top, is_listed);
}

void take_names(const Fields& header, CsvLayout& layout) {
  layout.spaced =
      header.size() > 1 && std::ranges::all_of(std::span(header).subspan(1),
                                               [](const auto& name) { return name.starts_with(' '); });
  for (const std::string& field : header) {
    std::string name(trimmed(field));
    if (!name.empty()) layout.named_width = layout.columns.size() + 1;
    if (name.empty()) name = "column" + std::to_string(layout.columns.size());
    layout.columns.push_back(unused_name(layout.columns, name));
  }
}

}  // namespace

std::optional<CsvLayout> find_layout(const std::string& file, std::string_view head,
                                     const SourceSettings& settings, char escape,
                                     std::optional<CsvChoice> choice, const Warn& warn) {
  constexpr std::string_view kHint = "sep=";
  std::optional<char> delimiter = choice ? choice->delimiter : settings.delimiter;
  const bool has_hint = head.starts_with(kHint) && head.find_first_of("\r\n") == kHint.size() + 1;
  if (has_hint) {
    delimiter = delimiter.value_or(head[kHint.size()]);
    head.remove_prefix(kHint.size() + 1);  // What is left of the line counts as a blank one.
  }
  const Reading reading = delimiter ? Reading(head, *delimiter, escape) : best_reading(head, escape);
  const std::optional<std::size_t> first = reading.first_filled();
  if (!first) return std::nullopt;
  CsvLayout layout{
      .delimiter = reading.delimiter, .escape = escape, .has_header = settings.has_header.value_or(true)};
  // Without a header, empty rows at the top are records too.
  layout.skipped_records = choice              ? choice->skipped_records
                           : layout.has_header ? reading.header
                           : has_hint          ? 1
                                               : 0;
  if (layout.skipped_records >= reading.records.size()) return std::nullopt;
  const auto below = std::span(reading.records).subspan(layout.skipped_records + 1);
  layout.has_rows = !layout.has_header || std::ranges::any_of(below, filled_fields);
  const Fields& top = reading.records[layout.has_header ? layout.skipped_records : *first];
  if (top.size() > kMostColumns)
    throw InputError(file + " has more than " + std::to_string(kMostColumns) + " columns");
  if (!layout.has_header) {
    take_names(settings.declared.empty() ? Fields(top.size()) : settings.declared, layout);
    layout.named_width = layout.columns.size();
    return layout;
  }
  const std::string line = "line " + std::to_string(layout.skipped_records + 1);
  check_names(file + " " + line, top);
  if (!choice && !settings.has_header && looks_like_data(top, below, settings.declared))
    throw InputError(file + " " + line +
                     " looks like data, not like names of columns; set header to true or false");
  if (*first != layout.skipped_records)
    warn(file + ": " + line + " is taken as the header, and the lines above as a title");
  take_names(top, layout);
  return layout;
}

}  // namespace deltaic::connectors
