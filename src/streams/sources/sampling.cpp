#include "streams/sources/sampling.hpp"

#include <thread>

#include "connectors/contract/input.hpp"
#include "connectors/contract/uri.hpp"
#include "connectors/formats/inference.hpp"
#include "deltaic/error.hpp"
#include "streams/host/open.hpp"

namespace deltaic::streams {
namespace {

constexpr std::size_t kSampleBytes = 2 << 20;
/// The views of a source are bound to its types at once, so a column's first value is looked for further on.
constexpr std::size_t kSampleBytesForEmptyColumns = 256 << 20;

void observe_input(const connectors::SourceSettings& settings, bool reads_all,
                   connectors::Surroundings& surroundings, connectors::Inference& inference) {
  const auto input = connectors::open_input(settings, "", surroundings);
  std::size_t bytes = 0;
  const auto wants_more = [&] {
    return reads_all || bytes < kSampleBytes || inference.is_ambiguous() ||
           (bytes < kSampleBytesForEmptyColumns && inference.has_column_without_values());
  };
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
    input->look();
    while (wants_more()) {
      surroundings.check_stop();
      const auto block = input->read(kSampleBytes / 4);
      if (!block) break;
      inference.observe(*block);
      bytes += block->columns.empty() ? block->bytes.size() : kSampleBytes;
    }
    const bool is_stuck = !inference.first_fault().empty() && !settings.skips_bad_records;
    if (inference.records() > 0 || is_stuck || !surroundings.is_following || settings.files_are_complete ||
        input->backlog().is_last)
      return;
    surroundings.check_stop();
    bytes = 0;
  }
}

}  // namespace

connectors::Schema infer_schema(connectors::SourceSettings settings, connectors::Schema schema,
                                bool reads_all, connectors::Surroundings& surroundings) {
  const std::string shown =
      settings.uri == connectors::kStandardStream ? "standard input" : connectors::shown_path(settings.uri);
  std::optional<connectors::Inference> inference;
  do {
    if (inference) schema.spellings = inference->spellings(schema);
    observe_input(settings, reads_all, surroundings, inference.emplace(settings, schema.spellings));
    // A half-written record tells the columns better than none.
    if (inference->records() == 0 && !connectors::is_kafka(settings.uri) &&
        !std::exchange(settings.files_are_complete, true))
      observe_input(settings, reads_all, surroundings, *inference);
  } while (inference->has_misread());
  try {
    schema = inference->extend(std::move(schema), false, [&](const std::string& message) {
      surroundings.warn(shown + ": " + message);
    });
  } catch (const InputError& error) {
    throw InputError(shown + ": " + error.what());
  }
  if (inference->records() == 0 && !inference->first_fault().empty())
    throw InputError(inference->first_fault());
  if (schema.columns.empty()) throw InputError(shown + " is empty, so its columns are unknown");
  return schema;
}

}  // namespace deltaic::streams
