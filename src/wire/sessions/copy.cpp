#include "wire/sessions/copy.hpp"

#include <random>

#include "deltaic/text.hpp"
#include "sql/arrow_input.hpp"
#include "sql/tokens.hpp"
#include "wire/protocol/values.hpp"

namespace deltaic::wire {
namespace {

/// The rows so far. They spill to disk past the memory limit.
class CopiedRows {
 public:
  CopiedRows(duckdb::ClientContext& context, const sql::Signature& columns, bool is_binary)
      : rows(duckdb::make_shared_ptr<duckdb::ColumnDataCollection>(context, columns.types)),
        context_(context),
        fields_(fields_of(columns.names, columns.types)),
        is_binary_(is_binary) {
    chunk_.Initialize(context, columns.types);
  }

  void add(CopyReader::Cells cells) {
    if (cells.size() != fields_.size())
      throw Refusal(state::kBadCopy, "it has " + std::to_string(cells.size()) + " values, and there are " +
                                         std::to_string(fields_.size()) + " columns");
    for (std::size_t i = 0; i < cells.size(); ++i) add_cell(i, cells[i]);
    if (++size_ == kBatchRows) flush();
  }

  void flush() {
    chunk_.SetChildCardinality(std::exchange(size_, 0));
    rows->Append(chunk_);
    chunk_.Reset();
  }

  duckdb::shared_ptr<duckdb::ColumnDataCollection> rows;

 private:
  void add_cell(std::size_t column, const std::optional<std::string>& bytes) try {
    duckdb::Vector& values = chunk_.data[column];
    const duckdb::Value value = read_value(context_, bytes, fields_[column].type, is_binary_);
    values.Append(value.type() == values.GetType() ? value : value.CastAs(context_, values.GetType()));
  } catch (const Refusal& refusal) {
    throw Refusal(refusal.state(), "column " + fields_[column].name + ": " + refusal.what());
  } catch (const duckdb::Exception& exception) {
    throw Refusal(state::kBadText,
                  "column " + fields_[column].name + ": " + duckdb::ErrorData(exception).RawMessage());
  }

  duckdb::ClientContext& context_;
  Fields fields_;
  bool is_binary_;
  duckdb::DataChunk chunk_;
  std::size_t size_ = 0;
};

void receive_rows(Client& client, const Copy& copy, CopyReader& reader) {
  for (bool is_done = false; !is_done;) {
    const Request request = client.receive();
    client.control.check();
    if (const auto* failure = std::get_if<CopyFail>(&request))
      throw Refusal(state::kCanceled, "the client gave up its COPY: " + std::string(failure->reason));
    if (std::holds_alternative<Sync>(request) || std::holds_alternative<Flush>(request)) continue;
    const auto* data = std::get_if<CopyData>(&request);
    is_done = std::holds_alternative<CopyDone>(request);
    if (data == nullptr && !is_done)
      throw FatalRefusal(state::kProtocolViolation, "a message of another sort came inside a COPY");
    try {
      is_done ? reader.finish() : reader.add(data->bytes);
    } catch (const Refusal& refusal) {
      throw Refusal(refusal.state(), "COPY " + copy.table + ", row " + std::to_string(reader.row_number()) +
                                         ": " + refusal.what());
    }
  }
}

}  // namespace

std::string query_of_table(Client& client, const Copy& copy) {
  std::string columns = copy.columns;
  client.connection().read([&](const store::Transaction& transaction) {
    const auto tokens = sql::tokenize_script(copy.table);
    const store::ObjectPtr table = columns.empty() && tokens.front().size() <= 3
                                       ? transaction.find(sql::TokenReader(tokens.front()).name())
                                       : nullptr;
    if (!table || std::ranges::none_of(table->definition->columns, &store::Column::is_generated)) return;
    for (const std::size_t column : table->definition->written_columns())
      columns += (columns.empty() ? "" : ", ") + sql_identifier(table->definition->columns[column].name);
  });
  return "SELECT " + (columns.empty() ? "*" : columns) + " FROM " + copy.table;
}

std::uint64_t copy_out(Client& client, Cursor& rows, const CopyFormat& format) {
  std::string& out = client.link.out();
  std::vector<std::string> names;
  std::ranges::transform(rows.fields(), std::back_inserter(names), &Field::name);
  put_copy_response(out, false, format.is_binary(), names.size());
  // Drivers expect the head of the binary format in one message with the first row.
  std::string head = format.head(names);
  if (!format.is_binary() && !head.empty()) put_message(out, 'd', [&] { out += std::exchange(head, {}); });
  const std::uint64_t count =
      rows.take(client.context(), UINT64_MAX, {format.is_binary()}, [&](auto columns, std::size_t row) {
        put_message(out, 'd', [&] { format.append_row(columns, row, out += head); });
        head.clear();
        client.control.check();
        client.flush(false);
      });
  if (format.is_binary()) put_message(out, 'd', [&] { out += head + format.tail(); });
  put_message(out, 'c');
  return count;
}

std::uint64_t copy_in(Client& client, const Copy& copy, const std::function<void()>& before_writing) {
  if (client.is_read_only || client.settings.reads_only())
    throw Refusal(state::kReadOnly, "this connection only reads");
  const sql::Signature columns =
      database::signature_of(client.connection(), query_of_table(client, copy), {});
  CopiedRows copied(client.context(), columns, copy.format.is_binary());
  CopyReader reader(copy.format, kLongestMessage, [&](CopyReader::Cells cells) { copied.add(cells); });
  put_copy_response(client.link.out(), true, copy.format.is_binary(), columns.names.size());
  client.flush();
  receive_rows(client, copy, reader);
  copied.flush();

  before_writing();
  const std::string name = "copied rows " + std::to_string(std::random_device()());
  const sql::NamedRows named(client.context(), name, columns.names, copied.rows);
  std::string list;
  for (const std::string& column : columns.names) list += (list.empty() ? "" : ", ") + sql_identifier(column);
  database::run_script(client.connection(),
                       "INSERT INTO " + copy.table + " (" + list + ") FROM " + sql_identifier(name), {});
  return copied.rows->Count();
}

}  // namespace deltaic::wire
