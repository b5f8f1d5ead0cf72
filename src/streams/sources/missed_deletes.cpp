#include "streams/sources/missed_deletes.hpp"

#include <unordered_set>

#include "base/sizes.hpp"
#include "streams/host/open.hpp"
#include "streams/sources/source_state.hpp"
#include "streams/sources/upserts.hpp"

namespace deltaic::streams {
namespace {

using EncodedKeys = std::unordered_set<std::string>;

/// Of the rows that delete, or of the others.
EncodedKeys keys_in(const store::Definition& source, const connectors::Decoded& decoded, bool deletes) {
  EncodedKeys found;
  RowEncoder keys = key_encoder(source);
  std::size_t number = 0;
  for (const auto& rows : decoded.rows) {
    keys.encode(*rows);
    for (std::size_t row = 0; row < rows->size(); ++row) {
      if (decoded.deletes[number++] == deletes) found.emplace(keys.key(row));
    }
  }
  return found;
}

/// Leaves a tombstone for each message that had a value.
void turn_into_tombstones(connectors::Block& block) {
  std::size_t kept = 0;
  for (std::size_t i = 0; i < block.records.size(); ++i) {
    if (std::exchange(block.messages[i].is_tombstone, true)) continue;
    block.messages[kept] = block.messages[i];
    block.records[kept++] = {.place = block.records[i].place};
  }
  block.messages.resize(kept);
  block.records.resize(kept);
}

}  // namespace

std::uint64_t apply_missed_deletes(Host& host, store::Transaction& transaction, store::ObjectId source,
                                   const connectors::SourceSettings& settings,
                                   const connectors::Spellings& spellings) {
  const store::ObjectPtr before = transaction.get(source);
  const auto is_of_one_record = [](const std::string& name) {
    return name == "_offset" || name == "_timestamp";
  };
  if (before->contents.rows == 0 || std::ranges::any_of(settings.key, is_of_one_record)) return 0;
  const store::Definition& definition = *before->definition;
  const connectors::Schema schema = schema_of(definition, spellings);
  connectors::Decoder decoder(settings, schema, host.context());
  const auto input = connectors::open_input(settings, "", host.surroundings());
  EncodedKeys present;
  // While this reads, compaction may take a record in favour of one past the first look's end.
  for (int looks = 0; looks < 2; ++looks) {
    input->look();
    while (auto block = input->read(sizes().block_bytes)) {
      const EncodedKeys of_rows = keys_in(definition, decoder.decode(*block), false);
      turn_into_tombstones(*block);
      EncodedKeys of_messages = keys_in(definition, decoder.decode(*block), true);
      if (!std::ranges::all_of(of_rows, [&](const std::string& key) { return of_messages.contains(key); }))
        return 0;
      present.merge(of_messages);
    }
  }
  input->bookmark();
  store::TableWriter writer(transaction, source, store::TableWriter::Mode::kChange, true);
  retract_rows_unless(transaction, *before, writer,
                      [&](std::string_view key) { return present.contains(std::string(key)); });
  return writer.finish().deleted;
}

}  // namespace deltaic::streams
