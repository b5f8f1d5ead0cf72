// Targets that read any bytes, and may refuse them.
#include <fstream>

#include "connectors/avro/avro_container.hpp"
#include "connectors/avro/avro_writer.hpp"
#include "connectors/contract/input.hpp"
#include "connectors/files/file_mark.hpp"
#include "connectors/formats/decoder.hpp"
#include "connectors/formats/inference.hpp"
#include "fuzz.hpp"
#include "sql/statement.hpp"
#include "streams/host/open.hpp"
#include "zset/encoding.hpp"

namespace deltaic::fuzz {
namespace {

/// Runs `work`, which may throw `Refusal` and nothing else.
template <class Refusal>
void may_refuse(const std::function<void()>& work) try {
  work();
} catch (const Refusal&) {
  return;
}

connectors::SourceSettings choose_settings(Choices& in) {
  using connectors::InputFormat;
  static store::ScratchFolder folder;
  connectors::SourceSettings settings{.uri = folder.folder() / "input", .skips_bad_records = true};
  settings.format = std::array<std::optional<InputFormat>, 4>{
      std::nullopt, InputFormat::kJson, InputFormat::kCsv, InputFormat::kDebezium}[in.below(4)];
  if (settings.format == InputFormat::kDebezium) settings.key = {"id"};
  const std::size_t flags = in.below(16);
  settings.files_are_complete = (flags & 1) == 0;
  if ((flags & 2) != 0) settings.encoding = "latin1";
  if ((flags & 4) != 0) settings.has_header = false;
  if ((flags & 8) != 0) settings.epoch_scale = 6;
  return settings;
}

void read_as_file(const connectors::SourceSettings& settings, std::string_view bytes) {
  std::ofstream(settings.uri, std::ios::binary) << bytes;
  connectors::Surroundings surroundings{connection().context(), [](const std::string&) {}, [] {}};
  may_refuse<InputError>([&] {
    const auto input = connectors::open_input(settings, "", surroundings);
    input->look();
    std::vector<connectors::Block> blocks;
    while (auto block = input->read(256)) blocks.push_back(std::move(*block));
    if (blocks.empty()) return;
    // Later blocks then meet types that were not chosen for them.
    connectors::Inference inference(settings, {});
    inference.observe(blocks.front());
    connectors::Schema schema = inference.extend({}, false, surroundings.warn);
    if (schema.columns.empty()) return;
    if (!settings.key.empty()) schema.key = {0};
    connectors::Decoder decoder(settings, schema, surroundings.context);
    for (const connectors::Block& block : blocks) {
      for (const auto& rows : decoder.decode(block).rows)
        RowEncoder(exact_fields(rows->ColumnCount())).encode(*rows);
      inference.observe(block);
    }
    inference.extend(schema, true, surroundings.warn);
  });
}

}  // namespace

/// Two digits that choose options, and then a file: through decompression, transcoding, framing, inference
/// and decoding.
void read_text(std::string_view bytes) {
  Choices in(bytes);
  const connectors::SourceSettings settings = choose_settings(in);
  read_as_file(settings, in.rest());
}

/// The same for a container file. So that its framing need not be guessed, it may instead be a schema, a line
/// feed and one record.
void read_avro(std::string_view bytes) {
  Choices in(bytes);
  connectors::SourceSettings settings = choose_settings(in);
  if (settings.format != connectors::InputFormat::kDebezium) settings.format = connectors::InputFormat::kAvro;
  if (in.rest().starts_with(connectors::kAvroMagic)) return read_as_file(settings, in.rest());
  const std::string marker(16, 'm');
  std::string file(connectors::kAvroMagic);
  connectors::append_avro_number(1, file);
  connectors::append_avro_bytes("avro.schema", file);
  connectors::append_avro_bytes(in.bytes(in.rest().find('\n')), file);
  connectors::append_avro_number(0, file);
  in.bytes(1);
  connectors::append_avro_number(1, file += marker);
  connectors::append_avro_bytes(in.rest(), file);
  read_as_file(settings, file + marker);
}

void parse_statements(std::string_view bytes) {
  const std::string text(bytes);
  connection().run(database::Connection::Intent::kMayWrite, [&](const store::Transaction&) {
    may_refuse<Error>([&] { sql::parse_script(connection().session().user(), text); });
  });
  may_refuse<std::exception>([&] { sql::parse_name(text); });
}

/// What the catalog keeps, as if damage had slipped past its checksum.
void read_records(std::string_view bytes) {
  const store::BlobOpener open = [](const BlobRef& blob) {
    return std::make_shared<const Blob>(connection().storage().scratch(), blob);
  };
  may_refuse<StoreError>([&] { store::state_record(store::read_object(1, "", bytes, open)); });
  // With no layouts and no columns, since DuckDB reads their types.
  may_refuse<StoreError>(
      [&] { store::definition_record(store::read_object(1, std::string(5, '\0').append(bytes), "", open)); });
  may_refuse<StoreError>([&] { store::change_record(store::read_change(bytes, open)); });
  may_refuse<StoreError>([&] { store::garbage_record(store::read_garbage(bytes)); });
  may_refuse<StoreError>([&] { store::refreshes_record(store::read_refreshes(bytes)); });
  may_refuse<StoreError>([&] {
    store::RecordReader in(bytes);
    connectors::FileMark::from(in);
  });
}

}  // namespace deltaic::fuzz
