#pragma once

#include "wire/sessions/client.hpp"
#include "wire/sessions/commands.hpp"

namespace deltaic::wire {

/// What a `Parse` message makes.
struct Prepared {
  /// Null for an empty text.
  std::shared_ptr<const Command> command;
  /// None until it has been found.
  std::vector<std::optional<WireType>> parameters;
  /// What the client was last told of its rows.
  std::optional<Fields> promised;

  /// That which takes its parameters, or null.
  const Sql* sql() const;
};

/// A client's texts, parsed, and the types that they take and give. Most drivers send the same text again and
/// again without naming it, so both are kept.
class Statements {
 public:
  explicit Statements(Client& client) : client_(client) {}

  std::shared_ptr<const std::vector<Command>> commands_of(std::string_view text);
  Prepared prepare(const Parse& request);

  /// Gives each parameter a type, and returns the fields of its rows. The connection must be free.
  Fields describe(Prepared& statement);
  /// Call when names may have got another meaning for this client.
  void forget_types() { signatures_.clear(); }

  /// One whose type is unknown is text, which DuckDB casts as it does a literal.
  sql::Parameters read_parameters(const Prepared& statement, const Bind& request);

 private:
  const sql::Signature& signature_of(const Sql& sql, const Prepared& statement);

  Client& client_;
  std::unordered_map<std::string, std::shared_ptr<const std::vector<Command>>> commands_;
  /// By text and given types, for the definitions that have this stamp.
  std::unordered_map<std::string, sql::Signature> signatures_;
  std::uint64_t stamp_ = 0;
};

}  // namespace deltaic::wire
