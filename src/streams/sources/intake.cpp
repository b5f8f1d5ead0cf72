#include "streams/sources/intake.hpp"

#include <chrono>
#include <thread>

#include "base/sizes.hpp"
#include "connectors/formats/inference.hpp"
#include "streams/sources/lacking_files.hpp"
#include "streams/sources/partition_order.hpp"
#include "streams/sources/source_state.hpp"
#include "streams/sources/unchanged_values.hpp"
#include "streams/sources/widening.hpp"

namespace deltaic::streams {
namespace {

using Cause = connectors::BadRecord::Cause;

constexpr std::chrono::milliseconds kRoundTime{250};
/// How long after a create the delete of the same change of key may come in another partition.
constexpr std::chrono::seconds kPatienceWithHalves{2};
/// Beyond this, a short record can be a large row.
constexpr std::size_t kFewColumns = 32;

}  // namespace

Intake::Intake(Host& host, store::Transaction& transaction, store::ObjectId source,
               const connectors::SourceSettings& settings, connectors::Spellings& spellings)
    : widen([this](const auto& columns) { return widen_source(host_, transaction_, source_, columns); }),
      host_(host),
      transaction_(transaction),
      source_(source),
      settings_(settings),
      spellings_(spellings) {}

void Intake::read_and_decode(connectors::Input& input, const connectors::Schema& schema, Taken& taken) const {
  const auto deadline = std::chrono::steady_clock::now() + kRoundTime;
  const std::size_t block_bytes = sizes().block_bytes / (1 + schema.columns.size() / kFewColumns);
  std::mutex mutex;
  std::size_t bytes = 0;
  std::size_t values = 0;
  bool has_failed = false;
  const bool finishes_a_change = !input.is_at_a_commit();
  const auto next = [&]() -> Arrival* {
    const std::scoped_lock lock(mutex);
    const bool is_full = bytes >= sizes().round_bytes || values >= sizes().round_values ||
                         (values > 0 && std::chrono::steady_clock::now() > deadline) ||
                         (finishes_a_change && input.is_at_a_commit());
    if (is_full || taken.is_at_end || std::exchange(has_failed, true)) return nullptr;
    transaction_.check_interrupt();
    std::optional<connectors::Block> block = input.read(block_bytes);
    has_failed = false;
    taken.is_at_end = !block;
    if (!block) return nullptr;
    // A new column would be NULL in the rows that were read before folders counted.
    if (!schema.spellings.is_complete)
      std::erase_if(block->folder_values, [&](const auto& value) { return !schema.find(value.name); });
    transaction_.client().rows_read += block->records.size();
    bytes += block->bytes.size();
    values += (block->records.size() + block->rows.size() * kBatchRows) * schema.columns.size();
    return &taken.arrivals.emplace_back(std::move(*block));
  };
  const connectors::Input::Backlog backlog = input.backlog();
  const bool spread = backlog.bytes > sizes().block_bytes / 4 || backlog.messages > kBatchRows;
  parallel_for(spread ? worker_count() : 1, spread, [&](Worker, std::size_t) {
    std::optional<connectors::Decoder> decoder;
    while (Arrival* arrival = next()) {
      if (!decoder) decoder.emplace(settings_, schema, host_.context());
      arrival->decoded = decoder->decode(arrival->block);
    }
  });
}

bool Intake::adapt_to(const Arrivals& arrivals, const connectors::Schema& schema) {
  const auto has = [](Cause cause) {
    return [cause](const Arrival& arrival) {
      return std::ranges::count(arrival.decoded.faults, cause, &connectors::Fault::cause) > 0;
    };
  };
  const bool is_ambiguous = std::ranges::any_of(arrivals, has(Cause::kAmbiguous));
  if (!is_ambiguous && std::ranges::none_of(arrivals, has(Cause::kMisfit))) return false;
  connectors::Inference inference(settings_, spellings_, schema.columns);
  for (const auto& [block, decoded] : arrivals) {
    if (is_ambiguous || !block.columns.empty()) {
      inference.observe(block);
      continue;
    }
    for (const connectors::Fault& fault : decoded.faults) {
      if (fault.cause == Cause::kMisfit) inference.observe(block, fault.record);
    }
  }
  if (inference.has_misread()) {
    spellings_ = inference.spellings(schema);
    return true;
  }
  const std::string name = transaction_.get(source_)->name();
  connectors::Schema wanted =
      inference.extend(schema, true, [&](const std::string& message) { host_.warn(name + ": " + message); });
  const bool has_widened = widen(wanted.columns);
  const store::ObjectPtr source = transaction_.get(source_);
  for (std::size_t i = 0; i < schema.columns.size(); ++i) {
    if (source->definition->columns[i].type != wanted.columns[i].type)
      wanted.set_known_type(i, schema.known_type(i, settings_));
  }
  return std::exchange(spellings_, wanted.spellings) != wanted.spellings || has_widened;
}

void Intake::check_listed_names(const Arrivals& arrivals) {
  std::set<std::string>& found = spellings_.found_columns;
  for (const Arrival& arrival : arrivals)
    found.insert(arrival.decoded.sightings.found.begin(), arrival.decoded.sightings.found.end());
  if (settings_.has_chosen_new_columns) return;
  for (const auto& [block, decoded] : arrivals) {
    for (const auto& [column, key] : decoded.sightings.near_keys) {
      if (found.contains(column)) continue;
      throw InputError(transaction_.get(source_)->name() + " lists the column " + column +
                       ", which no record has, but " + block.place() + " has " + key +
                       "; correct the list, or set new_columns = 'ignore' if those are two columns");
    }
  }
}

void Intake::read_and_adapt(connectors::Input& input, Taken& taken) {
  const auto current = [&] { return schema_of(*transaction_.get(source_)->definition, spellings_); };
  // A column whose type the user has chosen takes values without our noticing.
  std::erase_if(spellings_.untyped_parts,
                [&](const auto& column) { return connectors::Schema::is_declared(column.first, settings_); });
  connectors::Schema schema = current();
  read_and_decode(input, schema, taken);
  Arrivals& arrivals = taken.arrivals;
  while (adapt_to(arrivals, schema)) {
    schema = current();
    PerWorker<connectors::Decoder> decoders;
    parallel_for(arrivals.size(), arrivals.size() > 1, [&](Worker worker, std::size_t i) {
      arrivals[i].decoded =
          decoders.get(worker, settings_, schema, host_.context()).decode(arrivals[i].block);
    });
  }
  check_listed_names(arrivals);
}

void Intake::relate_rows(connectors::Input& input, Taken& taken) {
  if (input.partitions() > 1) {
    const auto deadline = std::chrono::steady_clock::now() + kPatienceWithHalves;
    while (awaits_other_half(*transaction_.get(source_), taken.arrivals) &&
           std::chrono::steady_clock::now() < deadline) {
      if (std::exchange(taken.is_at_end, false)) {
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        input.look();
      }
      read_and_adapt(input, taken);
    }
    const store::ObjectPtr source = transaction_.get(source_);
    taken.spared = order_across_partitions(transaction_, *source, taken.arrivals);
  }
  const store::ObjectPtr source = transaction_.get(source_);
  if (!so_far_ && settings_.format == connectors::InputFormat::kDebezium &&
      settings_.mode != connectors::SourceSettings::Mode::kAppend) {
    so_far_.emplace(*source->definition, transaction_.blobs());
    spellings_.has_whole_table = false;
  }
  fill_unchanged_values(transaction_, *source, {so_far_ ? &*so_far_ : nullptr, input.partitions() > 1},
                        taken.arrivals, spellings_.has_whole_table, host_.context());
  if (!so_far_ || taken.is_at_end) return;
  for (const Arrival& arrival : taken.arrivals) so_far_->add(arrival.decoded);
  so_far_->end_round();
}

Intake::Taken Intake::take(connectors::Input& input, views::RejectWriter& rejects) {
  return take(input, [&](const connectors::Fault& fault, const store::Origin& origin) {
    rejects.add(fault.reason, fault.position, fault.json, origin);
  });
}

Intake::Taken Intake::take(connectors::Input& input, const Reject& reject) {
  Taken taken;
  read_and_adapt(input, taken);
  if (so_far_ && so_far_->types() != transaction_.get(source_)->definition->types()) return taken;
  if (!settings_.key.empty() && !taken.arrivals.empty()) relate_rows(input, taken);
  report_lacking_files(host_, *transaction_.get(source_), settings_, spellings_, taken);
  for (Arrival& arrival : taken.arrivals) {
    for (const connectors::Fault& fault : arrival.decoded.faults) {
      // Skipping what an option would settle could lose most of a file.
      if (fault.cause == Cause::kAmbiguous) throw InputError(fault.position + ": " + fault.reason);
      if (!settings_.skips_bad_records) {
        throw InputError(fault.position + ": " + fault.reason +
                         (fault.reason.find("; ") == std::string::npos ? "; mend it" : "") +
                         ", or set on_error = 'skip'");
      }
      reject(fault, arrival.block.file);
    }
    arrival.block = {.partition = arrival.block.partition, .file = std::move(arrival.block.file)};
  }
  return taken;
}

}  // namespace deltaic::streams
