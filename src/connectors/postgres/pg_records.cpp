#include "connectors/postgres/pg_records.hpp"

#include "base/varint.hpp"

namespace deltaic::connectors {
namespace {

using PgColumns = std::vector<PgTable::Column>;

bool is_plain_text(const duckdb::LogicalType& type) {
  return type.id() == duckdb::LogicalTypeId::VARCHAR && !type.IsJSONType();
}

PgColumns columns_as_wanted(PgColumns columns, const std::vector<store::Column>& targets) {
  for (std::size_t i = 0; i < std::min(columns.size(), targets.size()); ++i) {
    const duckdb::LogicalType* element = &targets[i].type;
    while (element->id() == duckdb::LogicalTypeId::LIST) element = &duckdb::ListType::GetChildType(*element);
    if (is_plain_text(*element)) columns[i].type.form = PgType::Form::kText;
    if (is_plain_text(targets[i].type)) columns[i].type.dimensions = 0;
  }
  return columns;
}

class SnapshotFormat final : public RecordFormat {
 public:
  explicit SnapshotFormat(PgColumns columns) : columns_(std::move(columns)) {}

  void walk(std::string_view record, RowTarget& rows) const override {
    ValueTarget& row = rows.begin_row(false);
    const bool has_escapes = record.find('\\') != std::string_view::npos;
    for (const PgTable::Column& column : columns_) {
      const std::string_view text = record.substr(0, record.find('\t'));
      record.remove_prefix(std::min(text.size() + 1, record.size()));
      ValueTarget& target = row.field(column.name);
      if (!has_escapes || text.find('\\') == std::string_view::npos) {
        column.type.show(text, target);
      } else if (text == "\\N") {
        target.null();
      } else {
        column.type.show(unescaped(text), target);
      }
    }
    rows.end_row();
  }

 private:
  static std::string unescaped(std::string_view text) {
    constexpr std::string_view kLetters = "bfnrtv";
    constexpr std::string_view kControls = "\b\f\n\r\t\v";
    std::string plain;
    plain.reserve(text.size());
    for (std::size_t escape = 0; (escape = text.find('\\')) < text.size() - 1 && !text.empty();
         text.remove_prefix(escape + 2)) {
      const std::size_t control = kLetters.find(text[escape + 1]);
      plain.append(text, 0, escape) +=
          control == std::string_view::npos ? text[escape + 1] : kControls[control];
    }
    return plain.append(text);
  }

  PgColumns columns_;
};

class ChangeFormat final : public RecordFormat {
 public:
  explicit ChangeFormat(PgColumns columns) : columns_(std::move(columns)) {}

  void walk(std::string_view record, RowTarget& rows) const override {
    const char* next = record.data();
    const auto sort = static_cast<ChangeSort>(*next++);
    ValueTarget& row = rows.begin_row(sort == ChangeSort::kDelete || sort == ChangeSort::kLinkedDelete);
    if (sort >= ChangeSort::kLinkedInsert) rows.link_row("");
    for (const PgTable::Column& column : columns_) {
      ValueTarget& target = row.field(column.name);
      if (const auto cell = static_cast<Cell::Sort>(*next++); cell != Cell::Sort::kText) {
        target.null();
        if (cell == Cell::Sort::kUnchanged) rows.keep_value(column.name);
        continue;
      }
      const std::string_view text(next + sizeof(std::uint32_t), load<std::uint32_t>(next));
      column.type.show(text, target);
      next = text.end();
    }
    rows.end_row();
  }

 private:
  PgColumns columns_;
};

}  // namespace

void append_cell(const Cell& cell, std::string& record) {
  record += static_cast<char>(cell.sort);
  if (cell.sort != Cell::Sort::kText) return;
  const auto size = static_cast<std::uint32_t>(cell.text.size());
  record.append(reinterpret_cast<const char*>(&size), sizeof size).append(cell.text);
}

std::shared_ptr<const RecordFormat> snapshot_format(const PgTable& table,
                                                    const std::vector<store::Column>& targets) {
  return std::make_shared<SnapshotFormat>(columns_as_wanted(table.columns, targets));
}

std::shared_ptr<const RecordFormat> change_format(const PgTable& table,
                                                  const std::vector<store::Column>& targets) {
  return std::make_shared<ChangeFormat>(columns_as_wanted(table.columns, targets));
}

}  // namespace deltaic::connectors
