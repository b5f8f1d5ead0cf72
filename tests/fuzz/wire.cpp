// What a client of the SQL port can send. The first byte chooses the reader.
#include "fuzz.hpp"
#include "wire/protocol/copy_format.hpp"
#include "wire/protocol/messages.hpp"
#include "wire/protocol/scram.hpp"
#include "wire/protocol/values.hpp"
#include "wire/sessions/commands.hpp"

namespace deltaic::fuzz {
namespace {

/// A value that is taken must also be written, and then be read as itself.
void read_any_value(std::string_view bytes, const wire::WireType& type, bool is_binary) {
  duckdb::ClientContext& context = connection().context();
  const duckdb::Value value = wire::read_value(context, bytes, type, is_binary);
  if (wire::WireType::of(value.type()).oid() != type.oid()) return;
  duckdb::Vector vector(value, duckdb::count_t(1));
  std::string written;
  wire::ColumnEncoder(context, vector, 1, type, true).append(0, written);
  if (wire::read_value(context, written, type, true).ToString() != value.ToString()) std::abort();
  wire::ColumnEncoder(context, vector, 1, type, false).append(0, written);
}

void read_message(char type, std::string_view body) {
  static const wire::CatalogNames kNames = wire::install_catalog(connection().database().duckdb());
  const wire::Request request = wire::read_request(type, body);
  if (const auto* query = std::get_if<wire::SimpleQuery>(&request))
    wire::parse_commands(std::string(query->text), kNames);
}

void read_copy(Choices& in) {
  const std::array formats{"text", "csv", "binary"};
  wire::CopyReader reader(wire::CopyFormat::with({{"format", formats.at(in.below(3))},
                                                  {"escape", in.below(2) == 0 ? "\"" : "\\"}}),
                          1000, [](auto /*cells*/) {});
  for (const std::size_t piece = 1 + in.below(64); !in.rest().empty();) reader.add(in.bytes(piece));
  reader.finish();
}

void read_login(std::string_view messages) {
  static const wire::ScramSecret kSecret("a token");
  wire::Scram scram(kSecret, "");
  const std::size_t middle = std::min(messages.find('\n'), messages.size());
  const std::string challenge = scram.challenge("SCRAM-SHA-256", messages.substr(0, middle));
  const std::string last =
      "c=biws," + challenge.substr(0, challenge.find(',')) + std::string(messages.substr(middle));
  if (!scram.verify(duckdb::StringUtil::Replace(last, "\n", ",")).empty()) std::abort();
}

}  // namespace

void read_wire(std::string_view bytes) try {
  Choices in(bytes);
  const std::size_t reader = in.below(5);
  if (reader == 0) wire::read_opening(in.rest());
  if (reader == 1) read_login(in.rest());
  if (reader == 2) read_copy(in);
  const char sort = in.any<char>();
  if (reader == 3) read_message(sort, in.rest());
  const wire::WireType type{&wire::scalar_types()[in.below(wire::scalar_types().size())], (sort & 1) != 0};
  if (reader == 4) read_any_value(in.rest(), type, (sort & 2) != 0);
} catch (const wire::Refusal&) {
  return;
} catch (const QueryError&) {
  return;
}

}  // namespace deltaic::fuzz
