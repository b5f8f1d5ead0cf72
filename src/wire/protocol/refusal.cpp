#include "wire/protocol/refusal.hpp"

#include <span>

#include "deltaic/subscription.hpp"

namespace deltaic::wire {
namespace {

/// DuckDB's errors have a few classes, and so do ours. Their words tell the rest.
struct Wording {
  std::string_view start;
  std::string_view part;
  const char* state;
};

constexpr std::array<Wording, 27> kQueryWordings{{
    {"Parser Error", "", state::kSyntax},
    {"syntax error", "", state::kSyntax},
    {"Permission Error", "", "42501"},
    {"Catalog Error: Table with name", "does not exist", "42P01"},
    {"Catalog Error: View with name", "does not exist", "42P01"},
    {"Catalog Error: Schema with name", "does not exist", "3F000"},
    {"Catalog Error", "Function with name", "42883"},
    {"Catalog Error", "does not exist", state::kUnknownName},
    {"Binder Error", "No function matches", "42883"},
    {"Binder Error", "Ambiguous reference", "42702"},
    {"Binder Error", "must appear in the GROUP BY", "42803"},
    {"Binder Error: Referenced table", "", "42P01"},
    {"Binder Error: Referenced column", "", "42703"},
    {"Binder Error", "does not have a column", "42703"},
    {"Conversion Error", "out of range for", state::kOutOfRange},
    {"Conversion Error", "", state::kBadText},
    {"Out of Range Error", "", state::kOutOfRange},
    {"Out of Memory Error", "", "53200"},
    {"Not implemented Error", "", state::kNotSupported},
    {"Invalid Input Error", "ivision by zero", "22012"},
    {"Invalid Input Error", "More than one row returned", "21000"},
    {"Invalid Input Error", "", "22000"},
    {"there is no table", "", "42P01"},
    {"cannot refresh", "", "22000"},
    {"", "a schema named", "42P06"},
    {"", "already exists", "42P07"},
    {"an earlier statement of this transaction failed", "", state::kFailedTransaction},
}};

constexpr std::array<Wording, 11> kConflictWordings{{
    {"another connection or process changed", "", "40001"},
    {"timed out after", "", "55P03"},
    {"cannot drop", "", "2BP01"},
    {"cannot rename", "", "2BP01"},
    {"this change would break", "", "2BP01"},
    {"", ": duplicate key ", "23505"},
    {"", "Duplicate key", "23505"},
    {"", ") fails CHECK ", "23514"},
    {"", "CHECK constraint", "23514"},
    {"", " cannot be NULL", "23502"},
    {"", "NOT NULL constraint", "23502"},
}};

constexpr std::array<Wording, 3> kStoreWordings{{
    {"", " was opened read-only", state::kReadOnly},
    {"", " is being written by ", "55P03"},
    {"", "No space left", "53100"},
}};

const char* state_by_wording(std::string_view message, std::span<const Wording> wordings,
                             const char* otherwise) {
  // The lines after the first quote the statement.
  message = message.substr(0, message.find('\n'));
  for (const auto& [start, part, state] : wordings) {
    if (message.starts_with(start) && message.find(part) != std::string_view::npos) return state;
  }
  return otherwise;
}

template <class Class>
bool is_of(const std::exception& error) {
  return dynamic_cast<const Class*>(&error) != nullptr;
}

}  // namespace

const char* state_of(const std::exception& error) {
  if (const auto* refusal = dynamic_cast<const Refusal*>(&error)) return refusal->state();
  if (is_of<QueryError>(error)) return state_by_wording(error.what(), kQueryWordings, "42000");
  if (is_of<ConflictError>(error)) return state_by_wording(error.what(), kConflictWordings, "23000");
  if (is_of<StoreError>(error)) return state_by_wording(error.what(), kStoreWordings, "58030");
  if (is_of<InputError>(error)) return "22000";
  if (is_of<Interrupted>(error)) return state::kCanceled;
  return is_of<ResumeError>(error) ? "72000" : "XX000";
}

}  // namespace deltaic::wire
