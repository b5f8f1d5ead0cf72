#include "sql/arrow_input.hpp"

#include <duckdb/function/replacement_scan.hpp>
#include <duckdb/parser/tableref/column_data_ref.hpp>

#include "sql/arrow_column.hpp"
#include "sql/arrow_output.hpp"

namespace deltaic::sql {
namespace {

void refuse_repeated_names(const std::vector<std::string>& names) {
  duckdb::identifier_set_t seen;
  for (const auto& name : names) {
    if (!name.empty() && !seen.emplace(name).second) {
      throw InputError("the rows have two columns named \"" + name + "\"; rename one");
    }
  }
}

template <class Read>
auto reading_arrow(Read read) {
  try {
    return read();
  } catch (const duckdb::Exception& error) {
    throw InputError("cannot read the rows: " + duckdb::ErrorData(error).RawMessage());
  }
}

struct NamedTable final : duckdb::ReplacementScanData {
  duckdb::Identifier name;
  duckdb::vector<duckdb::Identifier> columns;
  duckdb::shared_ptr<duckdb::ColumnDataCollection> rows;
};

duckdb::unique_ptr<duckdb::TableRef> find_named_table(
    duckdb::ClientContext&, duckdb::ReplacementScanInput& input,
    duckdb::optional_ptr<duckdb::ReplacementScanData> data) {
  const auto& table = data->Cast<NamedTable>();
  if (table.name != duckdb::ReplacementScan::GetFullPath(input)) return nullptr;
  return duckdb::make_uniq<duckdb::ColumnDataRef>(table.rows, table.columns);
}

}  // namespace

struct ArrowReader::Impl {
  Impl(duckdb::ClientContext& context, Rows input) : rows(std::move(input)), held(held_by(rows)) {
    if (held != nullptr) {
      refuse_repeated_names(held->names);
      names = held->names;
      types = held->rows->Types();
      held->rows->InitializeScan(held_scan);
    } else {
      read_schema(context);
    }
    chunk.Initialize(duckdb::Allocator::DefaultAllocator(), types);
  }

  void check_status(int status) {
    if (status == 0) return;
    const char* message = rows.stream().get_last_error(&rows.stream());
    throw InputError(std::string("cannot read the rows: ") +
                     (message != nullptr ? message : std::strerror(status)));
  }

  void read_schema(duckdb::ClientContext& context) {
    duckdb::ArrowSchemaWrapper owner;
    auto& root = owner.arrow_schema;
    check_status(rows.stream().get_schema(&rows.stream(), &root));
    if (std::string_view(root.format) != "+s" || root.n_children == 0) {
      throw InputError("the rows must be a table with at least one column");
    }
    for (const auto* column : std::span(root.children, root.n_children)) {
      if (column->name == nullptr) throw InputError("every column of the rows needs a name");
      names.emplace_back(column->name);
    }
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (names[i].empty()) names[i] = "v" + std::to_string(i);
      types.push_back(columns.emplace_back(make_arrow_column(context, *root.children[i], names[i]))->type());
    }
    refuse_repeated_names(names);
  }

  bool read_chunk() {
    if (held != nullptr) return held->rows->Scan(held_scan, chunk);
    while (!batch || next_row >= batch->arrow_array.length) {
      batch = duckdb::make_shared_ptr<duckdb::ArrowArrayWrapper>();
      next_row = 0;
      check_status(rows.stream().get_next(&rows.stream(), &batch->arrow_array));
      if (batch->arrow_array.release == nullptr) return false;
    }
    const ArrowArray& table = batch->arrow_array;
    if (table.n_children != std::ssize(columns)) throw InputError("a batch of the rows has other columns");
    const auto size = std::min<std::int64_t>(kBatchRows, table.length - next_row);
    const ArrowPlaces places = places_in_fields(table, {next_row, static_cast<std::size_t>(size)});
    chunk.Reset();
    for (std::size_t i = 0; i < columns.size(); ++i)
      columns[i]->read(batch, *table.children[i], places, chunk.data[i]);
    chunk.SetChildCardinality(size);
    next_row += size;
    return true;
  }

  Rows rows;
  const HeldRows* held;
  duckdb::ColumnDataScanState held_scan;
  std::vector<std::unique_ptr<ArrowColumn>> columns;
  ArrowBatch batch;
  std::int64_t next_row = 0;
  std::vector<std::string> names;
  Types types;
  duckdb::DataChunk chunk;
  bool ended = false;
};

ArrowReader::ArrowReader(duckdb::ClientContext& context, Rows rows)
    : impl_(reading_arrow([&] { return std::make_unique<Impl>(context, std::move(rows)); })) {}

ArrowReader::~ArrowReader() = default;

const std::vector<std::string>& ArrowReader::names() const { return impl_->names; }

const Types& ArrowReader::types() const { return impl_->types; }

duckdb::DataChunk* ArrowReader::next() {
  impl_->ended = impl_->ended || !reading_arrow([&] { return impl_->read_chunk(); });
  return impl_->ended ? nullptr : &impl_->chunk;
}

NamedRows::NamedRows(duckdb::Connection& connection, std::string name, Rows rows)
    : context_(*connection.context) {
  ArrowReader reader(context_, std::move(rows));
  auto all = duckdb::make_shared_ptr<duckdb::ColumnDataCollection>(context_, reader.types());
  duckdb::ColumnDataAppendState append;
  all->InitializeAppend(append);
  while (auto* chunk = reader.next()) all->Append(append, *chunk);
  show(std::move(name), reader.names(), std::move(all));
}

NamedRows::NamedRows(duckdb::ClientContext& context, std::string name,
                     const std::vector<std::string>& columns, Collection rows)
    : context_(context) {
  show(std::move(name), columns, std::move(rows));
}

void NamedRows::show(std::string name, const std::vector<std::string>& columns, Collection rows) {
  auto table = duckdb::make_uniq<NamedTable>();
  table->name = duckdb::Identifier(std::move(name));
  for (const auto& column : columns) table->columns.emplace_back(column);
  table->rows = std::move(rows);
  table_ = table.get();
  context_.config.replacement_scans.push_back(
      duckdb::make_shared_ptr<duckdb::ReplacementScan>(find_named_table, std::move(table)));
}

NamedRows::~NamedRows() {
  std::erase_if(context_.config.replacement_scans,
                [&](const auto& scan) { return scan->data.get() == table_; });
}

}  // namespace deltaic::sql
