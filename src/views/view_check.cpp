#include "views/view_check.hpp"

#include "base/hash.hpp"
#include "index/cursor.hpp"
#include "index/sorter.hpp"
#include "store/rows/table_scan.hpp"
#include "views/cut_views.hpp"
#include "zset/encoding.hpp"

namespace deltaic::views {
namespace {

/// The rows with their doubles rounded to floats, which hides the order in which DuckDB summed them.
void round_doubles(const duckdb::DataChunk& rows, duckdb::DataChunk& rounded) {
  for (const duckdb::Vector& column : rows.data) {
    if (column.GetType() != duckdb::LogicalType::DOUBLE) {
      rounded.data.push_back(duckdb::Vector::Ref(column));
      continue;
    }
    duckdb::Vector source = duckdb::Vector::Ref(column);
    std::string too_large;
    duckdb::VectorOperations::DefaultTryCast(source, rounded.data.emplace_back(duckdb::LogicalType::FLOAT),
                                             rows.size(), &too_large);
  }
  rounded.SetCardinalityUnsafe(rows.size());
}

}  // namespace

std::uint64_t count_wrong_rows(ViewRunner& runner, const store::Transaction& transaction,
                               const store::Object& view, const ViewProgram& program) {
  Sorter difference(transaction.blobs());
  PerWorker<RowEncoder> encoders;
  const auto adding = [&](Weight sign) {
    return [&, sign](Worker worker, const Batch& batch) {
      RowEncoder& encoder = encoders.get(worker, exact_fields(program.columns.size()));
      duckdb::DataChunk rounded;
      if (program.uses_duckdb) round_doubles(batch.rows, rounded);
      encoder.encode(program.uses_duckdb ? rounded : batch.rows);
      for (std::size_t i = 0; i < batch.size(); ++i) {
        difference.add(worker, {hash32(encoder.row(i)), encoder.row(i), sign * batch.weights[i]});
      }
    };
  };
  ProgramRun run(runner, transaction, program, {view.progress, false, view.progress.refreshed_at});
  if (program.cut) shards_of(transaction).run_once(transaction, view.kind(), run);
  run.finish(adding(1));
  store::scan_rows(transaction, view, store::all_columns(view), {}, adding(-1));

  std::uint64_t wrong = 0;
  Cursor cursor(difference.finish());
  for (cursor.seek(0); cursor.valid(); cursor.next())
    wrong += static_cast<std::uint64_t>(std::abs(cursor.entry().weight));
  return wrong;
}

}  // namespace deltaic::views
