#include "wire/protocol/messages.hpp"

#include "connectors/formats/encoding.hpp"

namespace deltaic::wire {
namespace {

template <class List, class Read>
List read_list(ByteReader& in, Read read) {
  List items;
  for (auto count = in.number<std::uint16_t>(); count > 0; --count) items.push_back(read());
  return items;
}

Formats read_formats(ByteReader& in) {
  return read_list<Formats>(in, [&] {
    const auto code = in.number<std::uint16_t>();
    if (code > 1) throw Refusal(state::kProtocolViolation, "there is no format " + std::to_string(code));
    return code == 1;
  });
}

Target read_target(ByteReader& in) {
  const char sort = in.number<char>();
  if (sort != 'P' && sort != 'S')
    throw Refusal(state::kProtocolViolation, "expected a portal or a statement");
  return {sort == 'P', in.text()};
}

Request read_fields(char type, ByteReader& in) {
  switch (type) {
    case 'Q':
      return SimpleQuery{in.text()};
    case 'P':
      return Parse{in.text(), in.text(), read_list<std::vector<Oid>>(in, [&] { return in.number<Oid>(); })};
    case 'B':
      return Bind{in.text(), in.text(), read_formats(in),
                  read_list<decltype(Bind::values)>(in, [&] { return in.value(); }), read_formats(in)};
    case 'D':
      return Describe{read_target(in)};
    case 'C':
      return Close{read_target(in)};
    case 'E':
      return Execute{in.text(), static_cast<std::uint64_t>(std::max(0, in.number<std::int32_t>()))};
    case 'S':
      return Sync{};
    case 'H':
      return Flush{};
    case 'X':
      return Terminate{};
    case 'd':
      return CopyData{in.bytes(in.rest().size())};
    case 'c':
      return CopyDone{};
    case 'f':
      return CopyFail{in.text()};
    default:
      throw FatalRefusal(state::kProtocolViolation,
                         "there is no message of type " + std::to_string(static_cast<unsigned char>(type)));
  }
}

void put_report(std::string& out, char type, const char* severity, const char* state,
                const std::string& message) {
  put_message(out, type, [&] {
    put_text(out += 'S', severity);
    put_text(out += 'V', severity);
    put_text(out += 'C', state);
    put_text(out += 'M', connectors::as_utf8(message));
    if (message == kStalePlan) put_text(out += 'R', "RevalidateCachedQuery");
    out += '\0';
  });
}

}  // namespace

std::string_view checked_text(std::string_view text) {
  if (!connectors::is_utf8(text)) throw Refusal(state::kNotUtf8, "a text is not valid UTF-8");
  return text;
}

Opening read_opening(std::string_view body) {
  constexpr int kRequests = 1234;
  enum RequestCode : std::uint16_t { kCancel = 5678, kTls, kGss };
  ByteReader in(body);
  const int major = in.number<std::uint16_t>();
  const int minor = in.number<std::uint16_t>();
  if (major == kRequests && minor == kCancel)
    return CancelRequest{in.number<std::uint32_t>(), in.number<std::uint32_t>()};
  if (major == kRequests && (minor == kTls || minor == kGss)) return EncryptionRequest{minor == kTls};
  if (major != 3)
    throw FatalRefusal(state::kNotSupported,
                       "this server speaks PostgreSQL's protocol 3, and not " + std::to_string(major));
  Startup startup{minor};
  for (std::string_view name; !(name = in.text()).empty();) startup.parameters[std::string(name)] = in.text();
  in.expect_end();
  return startup;
}

Request read_request(char type, std::string_view body) {
  ByteReader in(body);
  Request request = read_fields(type, in);
  in.expect_end();
  return request;
}

void Formats::expect(std::size_t values) const {
  if (size() > 1 && size() != values)
    throw Refusal(state::kProtocolViolation,
                  std::to_string(size()) + " formats were given for " + std::to_string(values) + " values");
}

void put_row_description(std::string& out, const Fields& fields, const Formats& formats) {
  if (fields.empty()) return put_message(out, 'n');
  if (fields.size() > INT16_MAX) throw Refusal(state::kPastLimit, "a result can have at most 32767 columns");
  formats.expect(fields.size());
  put_message(out, 'T', [&] {
    put<std::uint16_t>(out, fields.size());
    for (std::size_t i = 0; i < fields.size(); ++i) {
      const WireType& type = fields[i].type;
      put_text(out, fields[i].name);
      // The table and the column that it comes from are not told.
      put<Oid>(out, 0);
      put<std::int16_t>(out, 0);
      put(out, type.oid());
      put(out, type.size());
      put(out, type.modifier);
      put<std::int16_t>(out, formats.is_binary(i) ? 1 : 0);
    }
  });
}

void put_copy_response(std::string& out, bool is_in, bool is_binary, std::size_t columns) {
  put_message(out, is_in ? 'G' : 'H', [&] {
    put<std::int8_t>(out, is_binary ? 1 : 0);
    put<std::uint16_t>(out, columns);
    for (std::size_t i = 0; i < columns; ++i) put<std::int16_t>(out, is_binary ? 1 : 0);
  });
}

void put_command_complete(std::string& out, std::string_view tag) {
  put_message(out, 'C', [&] { put_text(out, tag); });
}

void put_parameter_status(std::string& out, std::string_view name, std::string_view value) {
  put_message(out, 'S', [&] {
    put_text(out, name);
    put_text(out, value);
  });
}

void put_error(std::string& out, const std::exception& error) {
  put_report(out, 'E', dynamic_cast<const FatalRefusal*>(&error) != nullptr ? "FATAL" : "ERROR",
             state_of(error), error.what());
}

void put_warning(std::string& out, const std::string& message, const char* state) {
  put_report(out, 'N', "WARNING", state, message);
}

}  // namespace deltaic::wire
