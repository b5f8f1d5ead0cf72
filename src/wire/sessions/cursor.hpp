#pragma once

#include "wire/protocol/column_encoder.hpp"
#include "wire/protocol/messages.hpp"
#include "wire/sessions/row_sources.hpp"

namespace deltaic::wire {

Fields fields_of(const std::vector<std::string>& names, const Types& types);

/// A place in a statement's rows.
class Cursor {
 public:
  explicit Cursor(std::unique_ptr<RowSource> rows)
      : rows_(std::move(rows)), fields_(fields_of(rows_->names, rows_->types)) {}

  const Fields& fields() const { return fields_; }
  /// The client expects these. A `Refusal` unless the values can be sent as that without loss.
  void keep_promise(const Fields& promised);
  void settle() { rows_->settle(); }

  using Write = std::function<void(std::span<const ColumnEncoder> columns, std::size_t row)>;
  /// Returns the number of rows, which is below `most` only at the end.
  std::uint64_t take(duckdb::ClientContext& context, std::uint64_t most, const Formats& formats,
                     const Write& write);

 private:
  std::unique_ptr<RowSource> rows_;
  Fields fields_;
  duckdb::DataChunk* chunk_ = nullptr;
  std::size_t next_row_ = 0;
  /// Of that chunk, in these formats.
  std::vector<ColumnEncoder> columns_;
  Formats formats_;
};

}  // namespace deltaic::wire
