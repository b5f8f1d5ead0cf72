#include "operators/sample.hpp"

#include <random>
#include "base/sizes.hpp"
#include "plan/stored_input.hpp"

namespace deltaic::operators {

std::optional<Rereadable> Rereadable::of(plan::Node& input, Compiler& compiler) {
  const plan::Node* scan = plan::scan_under(input);
  if (scan == nullptr || !compiler.plan().can_read_again) return std::nullopt;
  Rereadable made;
  made.source_ = compiler.compile(input);
  made.table_ = scan->as<plan::Scan>()->table->id;
  return made;
}

void Rereadable::read(const Step& step, const Consumer& out) const {
  Step whole = step.from_nothing();
  source_->run(whole, out);
}

Index Rereadable::sample(const Step& step, const Layout& layout) const {
  const std::uint64_t stride = sizes().sampled_rows;
  if (step.transaction.get(table_)->contents.rows < stride * stride) return {};
  Collector sampled(layout, step.blobs());
  PerWorker<std::minstd_rand> random;
  read(step, [&](Worker worker, const Batch& batch) {
    duckdb::SelectionVector chosen(batch.size() / stride + 1);
    std::size_t count = 0;
    for (std::size_t first = 0; first < batch.size(); first += stride) {
      if (const std::size_t row = first + random.get(worker)() % stride; row < batch.size())
        chosen.set_index(count++, row);
    }
    duckdb::DataChunk rows;
    for (const duckdb::Vector& column : batch.rows.data) rows.data.emplace_back(column, chosen, count);
    rows.SetCardinalityUnsafe(count);
    if (count > 0) sampled.add(worker, {rows, insert_weights()});
  });
  return sampled.finish();
}

}  // namespace deltaic::operators
