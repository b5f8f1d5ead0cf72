#include "connectors/csv_layout.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::size_t kSampledRecords = 200;
constexpr std::size_t kMostTitleLines = 10;

using Record = std::vector<std::string>;

std::vector<Record> sample_records(std::string_view text, char delimiter) {
  std::vector<Record> records{{""}};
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

std::size_t filled_fields(const Record& record) {
  return std::ranges::count_if(
      record, [](const auto& field) { return field.find_first_not_of(" \t") != std::string::npos; });
}

/// How the file looks if it has this delimiter.
struct Reading {
  char delimiter;
  std::vector<Record> records;
  std::size_t header = 0;
  /// The records from the header on that have the header's width, if it has more than one field.
  std::size_t fitting = 0;

  Reading(std::string_view text, char candidate)
      : delimiter(candidate), records(sample_records(text, candidate)) {
    header = first_with(1).value_or(0);
    // A title has one field. A lone name over rows that mostly have one field too is a header.
    const auto wide = first_with(2);
    const auto is_wide = [](const Record& record) { return record.size() > 1; };
    const auto is_narrow = [](const Record& record) {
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

  static bool names_columns(const Record& record) {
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

}  // namespace

CsvLayout find_layout(const InputFile& file, std::optional<char> delimiter, const Warn& warn) {
  constexpr std::string_view kHint = "sep=";
  CsvLayout layout;
  std::string_view text = file.head;
  if (text.starts_with(kHint) && text.find_first_of("\r\n") == kHint.size() + 1) {
    delimiter = delimiter.value_or(text[kHint.size()]);
    text.remove_prefix(kHint.size() + 1);  // What is left of the line counts as a blank one.
  }
  const auto reading = delimiter ? Reading(text, *delimiter) : best_reading(text);
  layout.delimiter = reading.delimiter;
  layout.skipped_lines = reading.header;
  layout.columns = reading.records[reading.header];
  if (filled_fields(layout.columns) == 0) throw InputError(file.name + " has no header line");
  if (reading.first_with(1) != reading.header) {
    warn(file.name + ": line " + std::to_string(reading.header + 1) +
         " is taken as the header, and the lines above as a title");
  }

  layout.spaced = layout.columns.size() > 1 &&
                  std::ranges::all_of(std::span(layout.columns).subspan(1),
                                      [](const auto& name) { return name.starts_with(' '); });
  duckdb::identifier_set_t seen;
  for (std::size_t i = 0; i < layout.columns.size(); ++i) {
    auto& name = layout.columns[i];
    duckdb::StringUtil::Trim(name);
    if (name.empty()) {
      name = "column" + std::to_string(i);
      layout.unnamed.push_back(i);
    }
    if (!seen.emplace(name).second) {
      throw InputError(file.name + " has two columns named \"" + name +
                       "\"; its first line must be a header with distinct names");
    }
  }
  return layout;
}

}  // namespace deltaic::connectors
