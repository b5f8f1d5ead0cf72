// The messages of PostgreSQL's protocol 3.0, by the names that its manual gives them. Those of a client point
// into the bytes that they were read from.
#pragma once

#include <map>
#include <span>
#include <variant>
#include <vector>

#include "wire/protocol/bytes.hpp"
#include "wire/protocol/types.hpp"

namespace deltaic::wire {

/// A client's first messages have no type.
struct Startup {
  int minor_version = 0;
  std::map<std::string, std::string> parameters;
};
struct EncryptionRequest {
  bool is_tls = false;
};
struct CancelRequest {
  std::uint32_t process = 0;
  std::uint32_t secret = 0;
};
using Opening = std::variant<Startup, EncryptionRequest, CancelRequest>;
Opening read_opening(std::string_view body);

/// Whether each of some values is binary. One stands for all, and none for text.
class Formats : public std::vector<bool> {
 public:
  using vector::vector;
  bool is_binary(std::size_t place) const { return !empty() && (*this)[size() == 1 ? 0 : place]; }
  void expect(std::size_t values) const;
};

struct SimpleQuery {
  std::string_view text;
};
struct Parse {
  std::string_view name;
  std::string_view text;
  /// Zero leaves a type to the server.
  std::vector<Oid> types;
};
struct Bind {
  std::string_view portal;
  std::string_view statement;
  Formats formats;
  std::vector<std::optional<std::string_view>> values;
  Formats result_formats;
};
struct Target {
  bool is_portal = false;
  std::string_view name;
};
struct Describe : Target {};
struct Close : Target {};
struct Execute {
  std::string_view portal;
  /// Zero is no limit.
  std::uint64_t most_rows = 0;
};
struct Sync {};
struct Flush {};
struct Terminate {};
struct CopyData {
  std::string_view bytes;
};
struct CopyDone {};
struct CopyFail {
  std::string_view reason;
};
using Request = std::variant<SimpleQuery, Parse, Bind, Describe, Close, Execute, Sync, Flush, Terminate,
                             CopyData, CopyDone, CopyFail>;
Request read_request(char type, std::string_view body);

struct Field {
  std::string name;
  WireType type;
};
using Fields = std::vector<Field>;

/// Drivers know this error by its words and its routine, and prepare the statement again.
inline constexpr std::string_view kStalePlan = "cached plan must not change result type";

/// Without fields, this is `NoData`.
void put_row_description(std::string& out, const Fields& fields, const Formats& formats);
void put_copy_response(std::string& out, bool is_in, bool is_binary, std::size_t columns);
void put_command_complete(std::string& out, std::string_view tag);
void put_parameter_status(std::string& out, std::string_view name, std::string_view value);
void put_error(std::string& out, const std::exception& error);
void put_warning(std::string& out, const std::string& message, const char* state = state::kWarning);

}  // namespace deltaic::wire
