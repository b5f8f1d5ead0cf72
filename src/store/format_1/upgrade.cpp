#include "store/format_1/upgrade.hpp"

#include "store/catalog/storage.hpp"
#include "store/format_1/parquet_piece.hpp"
#include "store/rows/row_index.hpp"
#include "store/upkeep/compaction.hpp"

namespace deltaic::store {

void read_format_1(Storage& storage, duckdb::DatabaseInstance& duckdb) {
  storage.read_old_piece = [parquet = std::make_shared<Parquet>(duckdb)](
                               const Piece& piece, const Layout& layout, const PieceRequest& request) {
    return read_parquet_piece(*parquet, piece, layout, request);
  };
}

void upgrade(Storage& storage, Committer& committer, Client& client,
             const std::function<void(const Object&)>& work_on) {
  storage.become_writer(client);
  Transaction transaction(storage, client);
  if (!transaction.base().needs_upgrade) return;
  transaction.prepare_to_write(true);

  const auto is_old = [](const Piece& piece) { return piece.blob->ref().kind == BlobKind::kParquetFile; };
  std::vector<RewrittenChange> rewritten;
  for (const auto& [id, object] : transaction.base().objects) {
    if (!has_rows(object->category())) continue;
    work_on(*object);
    rewrite_segments(transaction, id, [&](const Segment& segment) { return is_old(segment.piece); });
    fit_indexes(transaction, id, !object->contents.indexes.empty());
    rewrite_taken_rows(transaction, id, is_old, rewritten);
  }
  storage.journal().await(committer.stage(transaction, rewritten));
}

}  // namespace deltaic::store
