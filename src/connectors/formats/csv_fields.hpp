#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace deltaic::connectors {

/// The fields of one CSV record. A quote counts only at the start of a field, or after spaces there.
class CsvFields {
 public:
  /// A quote inside quotes is doubled, or may follow `escape` if that is a backslash.
  CsvFields(std::string_view record, char delimiter, char escape)
      : rest_(record), delimiter_(delimiter), escape_(escape) {}

  /// Without its quotes, and valid until the next call. Throws `BadRecord`.
  std::optional<std::string_view> next();

 private:
  std::string_view unquote();

  std::string_view rest_;
  char delimiter_;
  char escape_;
  bool is_done_ = false;
  std::string unescaped_;
};

/// Where the line end is that ends the first record of `text`, or `npos`.
std::size_t end_of_csv_record(std::string_view text, char delimiter, char escape, char line_end);

/// The escape with which more records of `text` have `width` fields, or zero if they do not tell.
char find_escape(std::string_view text, char delimiter, char line_end, std::size_t width);

}  // namespace deltaic::connectors
