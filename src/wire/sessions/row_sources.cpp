#include "wire/sessions/row_sources.hpp"

#include "database/result_builder.hpp"
#include "sql/row_stream.hpp"
#include "wire/catalog/rewrite.hpp"

namespace deltaic::wire {
namespace {

class QueryRows final : public RowSource {
 public:
  QueryRows(duckdb::ClientContext& context, std::shared_ptr<sql::RowStream> stream)
      : context_(context), stream_(std::move(stream)) {
    std::ranges::transform(stream_->names(), std::back_inserter(names), column_name);
    types = stream_->types();
  }

  QueryRows(duckdb::ClientContext& context, Result result) : context_(context) {
    std::ranges::transform(result.columns(), std::back_inserter(names), column_name);
    hold(std::move(result));
  }

  duckdb::DataChunk* next() override {
    if (stream_) {
      chunk_ = stream_->next();
      if (!chunk_) stream_.reset();
      return chunk_.get();
    }
    if (!held_) return nullptr;
    const duckdb::ColumnDataCollection& rows = *database::ResultBuilder::data_of(*held_).rows;
    if (next_chunk_ == rows.ChunkCount()) return nullptr;
    chunk_ = duckdb::make_uniq<duckdb::DataChunk>();
    chunk_->Initialize(duckdb::Allocator::DefaultAllocator(), types,
                       std::min<std::size_t>(rows.Count(), kBatchRows));
    rows.FetchChunk(next_chunk_++, *chunk_);
    return chunk_.get();
  }

  void settle() override {
    if (!stream_) return;
    database::ResultBuilder rest(context_, names,
                                 duckdb::make_uniq<duckdb::ColumnDataCollection>(context_, types));
    while (const auto chunk = stream_->next()) rest.add(*chunk);
    stream_.reset();
    hold(rest.finish());
  }

 private:
  void hold(Result result) {
    types = database::ResultBuilder::data_of(held_.emplace(std::move(result))).rows->Types();
  }

  duckdb::ClientContext& context_;
  std::shared_ptr<sql::RowStream> stream_;
  std::optional<Result> held_;
  std::size_t next_chunk_ = 0;
  duckdb::unique_ptr<duckdb::DataChunk> chunk_;
};

class SubscribedRows final : public RowSource {
 public:
  SubscribedRows(std::unique_ptr<subscriptions::Feed> feed,
                 std::function<void(const subscriptions::Bell&)> wait)
      : feed_(std::move(feed)), wait_(std::move(wait)) {
    names = {"_version", "_weight"};
    types.assign(2, duckdb::LogicalType::BIGINT);
    for (const store::Column& column : feed_->definition().columns) {
      names.push_back(column.name);
      types.push_back(column.type);
    }
    rows_.InitializeEmpty(types);
    mark_.Initialize(duckdb::Allocator::DefaultAllocator(), types, 1);
    for (std::size_t i = 0; i < types.size(); ++i)
      mark_.data[i].Append(i < 2 ? duckdb::Value::BIGINT(0) : duckdb::Value(types[i]));
    mark_.SetChildCardinality(1);
  }

  duckdb::DataChunk* next() override {
    for (;; wait_(feed_->bell())) {
      const std::optional<subscriptions::Feed::Piece> piece = feed_->next();
      if (!piece) continue;
      const auto version = static_cast<std::int64_t>(piece->version);
      if (!piece->rows) {
        duckdb::FlatVector::GetDataMutable<std::int64_t>(mark_.data[0])[0] = version;
        return &mark_;
      }
      const Batch& batch = *piece->rows;
      numbers_.assign(batch.size(), version);
      numbers_.insert(numbers_.end(), batch.weights, batch.weights + batch.size());
      for (const std::size_t column : {0, 1})
        rows_.data[column].Reference(duckdb::Vector(
            types[column], duckdb::data_ptr_cast(&numbers_[column * batch.size()]), batch.size()));
      for (std::size_t i = 2; i < types.size(); ++i) rows_.data[i].Reference(batch.rows.data[i - 2]);
      rows_.SetCardinalityUnsafe(batch.size());
      return &rows_;
    }
  }

 private:
  std::unique_ptr<subscriptions::Feed> feed_;
  std::function<void(const subscriptions::Bell&)> wait_;
  std::vector<std::int64_t> numbers_;
  duckdb::DataChunk rows_;
  duckdb::DataChunk mark_;
};

}  // namespace

std::unique_ptr<RowSource> rows_of(duckdb::ClientContext& context, database::Answer answer) {
  if (const auto* result = std::get_if<Result>(&answer); result != nullptr && !result->is_query())
    return nullptr;
  return std::visit([&](auto& rows) { return std::make_unique<QueryRows>(context, std::move(rows)); },
                    answer);
}

std::unique_ptr<RowSource> subscribed_rows(std::unique_ptr<subscriptions::Feed> feed,
                                           std::function<void(const subscriptions::Bell&)> wait) {
  return std::make_unique<SubscribedRows>(std::move(feed), std::move(wait));
}

}  // namespace deltaic::wire
