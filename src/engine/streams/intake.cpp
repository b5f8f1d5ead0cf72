#include "engine/streams/intake.hpp"

#include <chrono>

#include "base/sizes.hpp"
#include "connectors/inference.hpp"
#include "engine/streams/source_state.hpp"
#include "engine/streams/widening.hpp"

namespace deltaic::engine {
namespace {

using Cause = connectors::BadRecord::Cause;

constexpr std::chrono::milliseconds kRoundTime{250};
/// Beyond this, a short record can be a large row.
constexpr std::size_t kFewColumns = 32;

}  // namespace

Intake::Taken Intake::read_and_decode(connectors::Input& input, const connectors::Schema& schema) const {
  const auto deadline = std::chrono::steady_clock::now() + kRoundTime;
  const std::size_t block_bytes = sizes().block_bytes / (1 + schema.columns.size() / kFewColumns);
  Taken taken;
  std::mutex mutex;
  std::size_t bytes = 0;
  std::size_t values = 0;
  bool has_failed = false;
  const auto next = [&]() -> Arrival* {
    const std::scoped_lock lock(mutex);
    const bool is_full = bytes >= sizes().round_bytes || values >= sizes().round_values ||
                         (values > 0 && std::chrono::steady_clock::now() > deadline);
    if (is_full || taken.is_at_end || std::exchange(has_failed, true)) return nullptr;
    transaction_.check_interrupt();
    std::optional<connectors::Block> block = input.read(block_bytes);
    has_failed = false;
    taken.is_at_end = !block;
    if (!block) return nullptr;
    transaction_.storage().rows_read() += block->records.size();
    bytes += block->bytes.size();
    values += (block->records.size() + block->rows.size() * kBatchRows) * schema.columns.size();
    return &taken.arrivals.emplace_back(std::move(*block));
  };
  const connectors::Input::Backlog backlog = input.backlog();
  const bool spread = backlog.bytes > sizes().block_bytes / 4 || backlog.messages > kBatchRows;
  parallel_for(spread ? worker_count() : 1, spread, [&](Worker, std::size_t) {
    std::optional<connectors::Decoder> decoder;
    while (Arrival* arrival = next()) {
      if (!decoder) decoder.emplace(settings_, schema, session_.context());
      arrival->decoded = decoder->decode(arrival->block);
    }
  });
  return taken;
}

bool Intake::adapt_to(const Arrivals& arrivals, const connectors::Schema& schema) {
  const auto has = [](Cause cause) {
    return [cause](const Arrival& arrival) {
      return std::ranges::count(arrival.decoded.faults, cause, &connectors::Fault::cause) > 0;
    };
  };
  const bool is_ambiguous = std::ranges::any_of(arrivals, has(Cause::kAmbiguous));
  if (!is_ambiguous && std::ranges::none_of(arrivals, has(Cause::kMisfit))) return false;
  connectors::Inference inference(settings_);
  for (const auto& [block, decoded] : arrivals) {
    if (is_ambiguous || !block.columns.empty()) {
      inference.observe(block);
      continue;
    }
    for (const connectors::Fault& fault : decoded.faults) {
      if (fault.cause == Cause::kMisfit) inference.observe(block, fault.record);
    }
  }
  const connectors::Schema wanted = inference.extend(schema, true, [](const std::string&) {});
  const bool has_learned = std::exchange(spellings_, wanted.spellings) != wanted.spellings;
  return widen_source(session_, transaction_, source_, wanted.columns) || has_learned;
}

Intake::Taken Intake::take(connectors::Input& input, RejectWriter& rejects) {
  const auto current = [&] { return schema_of(*transaction_.get(source_)->definition, spellings_); };
  connectors::Schema schema = current();
  Taken taken = read_and_decode(input, schema);
  Arrivals& arrivals = taken.arrivals;
  while (adapt_to(arrivals, schema)) {
    schema = current();
    PerWorker<connectors::Decoder> decoders;
    parallel_for(arrivals.size(), arrivals.size() > 1, [&](Worker worker, std::size_t i) {
      arrivals[i].decoded =
          decoders.get(worker, settings_, schema, session_.context()).decode(arrivals[i].block);
    });
  }
  for (Arrival& arrival : arrivals) {
    for (const connectors::Fault& fault : arrival.decoded.faults) {
      // Skipping what an option would settle could lose most of a file.
      if (fault.cause == Cause::kAmbiguous) throw InputError(fault.position + ": " + fault.reason);
      if (!settings_.skips_bad_records) {
        throw InputError(fault.position + ": " + fault.reason +
                         (fault.reason.find("; ") == std::string::npos ? "; mend it" : "") +
                         ", or set on_error = 'skip'");
      }
      rejects.add(fault.reason, fault.position, fault.json);
    }
    arrival.block = {.partition = arrival.block.partition};
  }
  return taken;
}

}  // namespace deltaic::engine
