// The three formats of `COPY`, as PostgreSQL's manual gives them.
#pragma once

#include <functional>

#include "wire/protocol/column_encoder.hpp"

namespace deltaic::wire {

struct CopyFormat {
  enum class Sort : std::uint8_t { kText, kCsv, kBinary };

  Sort sort = Sort::kText;
  char delimiter = '\t';
  std::string null = "\\N";
  bool has_header = false;
  char quote = '"';
  char escape = '"';

  /// From options in lower case, where a flag that is off is empty.
  static CopyFormat with(const std::map<std::string, std::string>& options);

  bool is_binary() const { return sort == Sort::kBinary; }

  /// What comes before the rows, and after them. Either may be empty.
  std::string head(const std::vector<std::string>& names) const;
  std::string tail() const { return is_binary() ? "\xFF\xFF" : ""; }
  void append_row(std::span<const ColumnEncoder> columns, std::size_t row, std::string& out) const;
};

/// Finds the rows in bytes that come in pieces of any size. Mistakes are `Refusal`s.
class CopyReader {
 public:
  /// None stands for NULL. They are lent for the call.
  using Cells = std::span<const std::optional<std::string>>;

  CopyReader(CopyFormat format, std::size_t longest_row, std::function<void(Cells)> take_row)
      : format_(std::move(format)), longest_row_(longest_row), take_row_(std::move(take_row)) {}

  void add(std::string_view bytes);
  void finish();
  /// Of the row at hand, from 1. A header counts.
  std::uint64_t row_number() const { return rows_ + 1; }

 private:
  /// These give the size of the row at the start, or zero if it has not all come.
  std::size_t take_binary_row(std::string_view bytes);
  std::size_t take_line(std::string_view bytes, bool is_last);
  void split_text(std::string_view line);
  void split_csv(std::string_view line);

  CopyFormat format_;
  std::size_t longest_row_;
  std::function<void(Cells)> take_row_;
  std::string pending_;
  /// How far the first line has been searched for its end, and whether that place is in quotes.
  std::size_t searched_ = 0;
  bool is_quoted_ = false;
  std::vector<std::optional<std::string>> cells_;
  std::uint64_t rows_ = 0;
  bool has_begun_ = false;
  bool has_ended_ = false;
};

}  // namespace deltaic::wire
