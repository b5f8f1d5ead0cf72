#include "store/format_1/parquet.hpp"

#include <mutex>
#include <unordered_map>

#include <duckdb/catalog/catalog.hpp>
#include <duckdb/catalog/catalog_entry/table_function_catalog_entry.hpp>
#include <duckdb/common/multi_file/multi_file_reader.hpp>
#include <duckdb/parallel/thread_context.hpp>
#include <duckdb/parser/tableref/table_function_ref.hpp>
#include <duckdb/planner/filter/expression_filter.hpp>

#include "deltaic/error.hpp"
#include "store/format_1/blob_file_system.hpp"

namespace deltaic::store {
namespace {

template <class Body>
auto with_store_errors(Body body) {
  try {
    return body();
  } catch (const duckdb::Exception& exception) {
    throw StoreError(duckdb::ErrorData(exception).RawMessage());
  }
}

template <class Entry>
Entry& find_function(duckdb::ClientContext& context, const char* name) {
  return duckdb::Catalog::GetEntry<Entry>(
      context,
      duckdb::QualifiedName(duckdb::Identifier::SystemCatalog(), duckdb::Identifier::DefaultSchema(), name));
}

/// A file whose footer has been read.
struct BoundFile {
  std::weak_ptr<const Blob> blob;
  duckdb::unique_ptr<duckdb::FunctionData> data;
  Types types;
};

class FileReader final : public Parquet::Reader {
 public:
  FileReader(duckdb::ClientContext& context, const duckdb::TableFunction& function,
             std::shared_ptr<const BoundFile> file, const std::vector<std::size_t>& columns,
             const std::vector<Parquet::Filter>& filters)
      : context_(context), function_(function), file_(std::move(file)) {
    duckdb::vector<duckdb::column_t> ids;
    Types types;
    for (const std::size_t column : columns) {
      const bool is_number = column == Parquet::kRowNumberColumn;
      ids.push_back(is_number ? duckdb::MultiFileReader::COLUMN_IDENTIFIER_FILE_ROW_NUMBER : column);
      types.push_back(is_number ? duckdb::LogicalType::BIGINT : file_->types[column]);
    }
    duckdb::TableFilterSet filter_set;
    for (const Parquet::Filter& filter : filters) {
      filter_set.PushFilter(
          duckdb::ProjectionIndex(filter.wanted_column),
          duckdb::ExpressionFilter::CreateComparisonFilter(filter.comparison, filter.constant));
    }
    duckdb::TableFunctionInitInput input(file_->data.get(), ids, {}, filters.empty() ? nullptr : &filter_set);
    global_ = function_.init_global(context_, input);
    duckdb::ThreadContext thread(context_);
    duckdb::ExecutionContext execution(context_, thread, nullptr);
    local_ = function_.init_local(execution, input, global_.get());
    rows_.Initialize(duckdb::Allocator::DefaultAllocator(), types);
  }

  duckdb::DataChunk* next() override {
    duckdb::TableFunctionInput input(file_->data.get(), local_.get(), global_.get());
    rows_.Reset();
    with_store_errors([&] { function_.function(context_, input, rows_); });
    return rows_.size() == 0 ? nullptr : &rows_;
  }

 private:
  duckdb::ClientContext& context_;
  const duckdb::TableFunction& function_;
  std::shared_ptr<const BoundFile> file_;
  duckdb::unique_ptr<duckdb::GlobalTableFunctionState> global_;
  duckdb::unique_ptr<duckdb::LocalTableFunctionState> local_;
  duckdb::DataChunk rows_;
};

}  // namespace

struct Parquet::Impl {
  explicit Impl(duckdb::DatabaseInstance& duckdb) : files(duckdb), connection(duckdb) {
    // DuckDB's functions expect a transaction. This one touches no data, and never ends.
    context().transaction.BeginTransaction();
    reader = find_function<duckdb::TableFunctionCatalogEntry>(context(), "read_single_parquet_file")
                 .functions.functions.front();
  }

  duckdb::ClientContext& context() const { return *connection.context; }

  std::shared_ptr<const BoundFile> bind(const BlobPtr& blob) {
    {
      const std::lock_guard lock(mutex);
      const auto found = bound.find(blob.get());
      if (found != bound.end() && !found->second->blob.expired()) return found->second;
    }
    auto file = std::make_shared<BoundFile>();
    file->blob = blob;
    duckdb::vector<duckdb::Value> arguments{duckdb::Value(files.path_to_read(blob))};
    duckdb::named_argument_map_t named;
    // The user may have set this for files of their own.
    named["binary_as_string"] = duckdb::Value::BOOLEAN(false);
    Types no_types;
    duckdb::vector<duckdb::Identifier> no_names;
    duckdb::BoundTableFunction function(reader);
    const duckdb::TableFunctionRef reference;
    duckdb::TableFunctionBindInput input(arguments, named, no_types, no_names, nullptr, nullptr, function,
                                         reference);
    duckdb::vector<duckdb::Identifier> names;
    file->data = reader->bind(context(), input, file->types, names);

    const std::lock_guard lock(mutex);
    if (bound.size() >= next_sweep) {
      std::erase_if(bound, [](const auto& entry) { return entry.second->blob.expired(); });
      next_sweep = 2 * bound.size() + 16;
    }
    return bound[blob.get()] = std::move(file);
  }

  BlobFileSystem files;
  duckdb::Connection connection;
  duckdb::shared_ptr<const duckdb::TableFunction> reader;
  std::mutex mutex;
  std::unordered_map<const Blob*, std::shared_ptr<const BoundFile>> bound;
  std::size_t next_sweep = 0;
};

Parquet::Parquet(duckdb::DatabaseInstance& duckdb) : impl_(std::make_unique<Impl>(duckdb)) {}

Parquet::~Parquet() = default;

Types Parquet::types(const BlobPtr& blob) {
  return with_store_errors([&] { return impl_->bind(blob)->types; });
}

std::unique_ptr<Parquet::Reader> Parquet::read(const BlobPtr& blob, const std::vector<std::size_t>& columns,
                                               const std::vector<Filter>& filters) {
  return with_store_errors([&] {
    return std::make_unique<FileReader>(impl_->context(), *impl_->reader, impl_->bind(blob), columns,
                                        filters);
  });
}

}  // namespace deltaic::store
