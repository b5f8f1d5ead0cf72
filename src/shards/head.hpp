#pragma once

#include "shards/link.hpp"
#include "streams/sources/split_sources.hpp"

namespace deltaic::shards {

/// All that a store does with its shards, if it has any. Its methods are spread over the files of this
/// folder, each beside the shard's half.
class Head final : public streams::Shards {
 public:
  Head(store::Storage& storage, duckdb::DatabaseInstance& duckdb);

  // definitions.cpp
  void catch_up(store::Transaction& transaction) override;
  void hold(const store::Transaction& transaction) override;
  /// Gives a store that has no objects this many shards.
  void create(store::Transaction& transaction, std::size_t shards);
  /// Makes the shards' part durable. The head's commit must be next.
  void commit(store::Transaction& transaction);
  void resign(const store::Transaction& transaction) { link_.resign(transaction); }

  // reads.cpp
  std::unique_ptr<store::RowReader> read(const store::Transaction& transaction, const store::Object& object,
                                         std::span<const std::size_t> columns,
                                         const store::ShardRows& rows) override;
  std::unique_ptr<duckdb::DataChunk> fetch(const store::Transaction& transaction, const store::Object& object,
                                           std::span<const store::ShardRowId> ids) override;
  std::unique_ptr<store::RowReader> sample(const store::Transaction& transaction, const store::Object& object,
                                           std::span<const std::size_t> columns) override;
  double distinct_values(const store::Transaction& transaction, const store::Object& object,
                         std::size_t column) override;

  // writes.cpp
  std::unique_ptr<store::SplitWriter> write(store::Transaction& transaction, store::ObjectId object,
                                            std::optional<store::TableWriter::Mode> mode) override;

  // steps.cpp
  void run_rounds(store::Transaction& transaction, const std::vector<views::ViewStep*>& steps) override;
  void run_once(const store::Transaction& transaction, const store::Kind& kind, views::ProgramRun& run,
                std::optional<std::size_t> sole) override;

  // sources.cpp
  Read read_source(streams::Host& host, store::Transaction& transaction, store::ObjectId source,
                   connectors::Input& input, const store::FileSet& replaced,
                   streams::SourceState& state) override;

  // upkeep.cpp
  void verify(const store::Transaction& transaction);
  /// What a commit has replaced can go only with the next, so each of these needs a transaction of its own.
  enum class Tidying : std::uint8_t { kRewrite, kCollect, kShrink };
  void compact(store::Transaction& transaction, Tidying tidying);
  /// The shards' part of a backup, as of the transaction's base.
  void back_up(const store::Transaction& transaction, const std::filesystem::path& folder);

  // take_over.cpp
  /// For a copy of the head in `backup`: gives it this many shards, with the rows of that.
  void take_over(store::Transaction& transaction, const std::filesystem::path& backup, std::size_t shards);

 private:
  void copy_change(store::Transaction& transaction, const store::ObjectPtr& table,
                   std::optional<store::Position> since);

  Link link_;
};

/// Has DuckDB leave to the shards the parts of a plain query that read split objects.
void register_cut_queries(duckdb::DatabaseInstance& duckdb);
/// Adds `deltaic_shards`.
void register_shards_function(duckdb::DatabaseInstance& duckdb);

}  // namespace deltaic::shards
