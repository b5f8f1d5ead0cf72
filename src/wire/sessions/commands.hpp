// A client's statements. Those about its session are the server's own, and the rest are the store's.
#pragma once

#include <variant>

#include "wire/catalog/pg_catalog.hpp"
#include "wire/protocol/copy_format.hpp"

namespace deltaic::wire {

/// For the store.
struct Sql {
  enum class Sort : std::uint8_t { kQuery, kWrite, kOther };

  std::string text;
  /// What its completion is told by. The number of rows follows if it ends with a space.
  std::string tag;
  Sort sort = Sort::kOther;
  /// The numbers of those that it has.
  std::set<std::size_t> parameters;
  bool reads_definitions = false;
  /// `FOR UPDATE`, which takes the writer's turn.
  bool locks = false;
  /// PostgreSQL's statement of that name gives no rows, and drivers refuse any.
  bool hides_rows = false;
};

struct Subscribe {
  store::Name name;
  std::optional<store::Version> since;
  /// The name has no schema, so the search path applies.
  bool is_bare = false;
};

/// No value resets it.
struct Assignment {
  std::string name;
  std::optional<std::string> value;
  bool is_local = false;
};

struct Begin {
  std::vector<Assignment> modes;
  bool takes_turn = false;
};
struct EndTransaction {
  bool commits = false;
};
struct Savepoint {
  enum class Action : std::uint8_t { kMark, kRelease, kRollBack };
  Action action = Action::kMark;
  std::string name;
};
struct Set {
  std::vector<Assignment> assignments;
  const char* tag = "SET";
};
struct ResetAll {};
struct DiscardAll {};
/// For these two, no name stands for all.
struct Deallocate {
  std::optional<std::string> name;
};
struct CloseCursor {
  std::optional<std::string> name;
};
struct Declare {
  std::string name;
  std::variant<Sql, Subscribe> source;
  bool is_binary = false;
  bool is_held = false;
};
struct Fetch {
  std::string name;
  std::uint64_t rows = 1;
  bool only_moves = false;
};
struct Copy {
  bool is_in = false;
  /// SQL, and empty if it has a `source`. Without columns, it is of those that are not generated.
  std::string table;
  std::string columns;
  std::variant<Sql, Subscribe> source;
  CopyFormat format;
};
/// Has nothing to do here.
struct Ignored {
  const char* tag;
};

using Command = std::variant<Sql, Subscribe, Begin, EndTransaction, Savepoint, Set, ResetAll, DiscardAll,
                             Deallocate, CloseCursor, Declare, Fetch, Copy, Ignored>;

/// Throws a `QueryError` or a `Refusal` for a mistake in one of the server's own.
std::vector<Command> parse_commands(const std::string& script, const CatalogNames& names);

}  // namespace deltaic::wire
