// The scalar functions that a program has given to its store.
//
// They belong to the process. The store only notes the signature of each that a view calls, so that any other
// process can bind that view's query.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <duckdb.hpp>

#include "store/catalog/transaction.hpp"
#include "zset/batch.hpp"

namespace deltaic::sql {

class Session;

struct UserFunction {
  /// What a run has given so far, by row.
  struct Outcomes {
    Outcomes(const duckdb::LogicalType& type, std::size_t rows);

    /// One more than the rows. The last is NULL.
    duckdb::Vector values;
    std::vector<bool> is_done;
    /// Some call has read a file, whose changes only a chain would notice.
    bool read_files = false;
  };

  /// All but its name that decides its results.
  std::string signature() const;

  std::string name;
  Types parameters;
  duckdb::LogicalType result;
  std::string code;
  /// Why no other process can have the same code, or empty.
  std::string unknown;
  /// Takes rows without a NULL, from any thread, and stops at the first that fails. Empty if the function is
  /// known only from its note.
  std::function<void(duckdb::DataChunk& arguments, Outcomes&, const store::Client* client)> run;
  /// Sets those two again. May be empty.
  std::function<void(UserFunction&)> identify;
};

using UserFunctionPtr = std::shared_ptr<const UserFunction>;

// These four are safe from any thread. A function is there for all connections of its owner's database, and
// hides any earlier one of its name.
void add_function(const Session& owner, UserFunctionPtr function);
void remove_functions(const Session& owner);
/// Those that are not hidden.
std::vector<UserFunctionPtr> all_functions(duckdb::ClientContext& context);
/// Finds its code again. If that is now another, a copy takes its place. Returns the one that then counts.
UserFunctionPtr identify_again(duckdb::ClientContext& context, const UserFunctionPtr& function);

/// This process's, or else one from a note. Null if there is neither.
UserFunctionPtr find_function(duckdb::ClientContext& context, const store::Transaction& transaction,
                              const std::string& name);
/// The key of the note that holds its signature.
std::string function_note(const std::string& name);

std::shared_ptr<duckdb::CatalogEntry> make_function_entry(duckdb::SchemaCatalogEntry& schema,
                                                          const UserFunctionPtr& function);
/// Null unless the expression is a call of one.
UserFunctionPtr function_called_by(const duckdb::Expression& expression);

/// The numbers of the rows in which no column is NULL.
std::vector<duckdb::sel_t> rows_without_null(const duckdb::DataChunk& rows);
/// Runs a function on some rows of its arguments. The outcomes count among those.
void run_function_on(const UserFunction& function, const duckdb::DataChunk& arguments,
                     std::vector<duckdb::sel_t> rows, UserFunction::Outcomes& outcomes,
                     const store::Client* client);

/// While it lives, `answer` gives the results of the calls that DuckDB makes on this context, from any
/// thread.
class AnswerScope {
 public:
  using Answer = std::function<void(const UserFunction&, duckdb::DataChunk&, duckdb::Vector& results)>;

  AnswerScope(duckdb::ClientContext& context, Answer answer);
  AnswerScope(const AnswerScope&) = delete;
  AnswerScope& operator=(const AnswerScope&) = delete;
  ~AnswerScope();

 private:
  duckdb::ClientContext& context_;
};

}  // namespace deltaic::sql
