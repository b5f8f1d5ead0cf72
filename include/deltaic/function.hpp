/// The caller's own code, in SQL or in a chain (see chain.hpp). The engine picks the records and stores the
/// results.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "deltaic/cell_visitor.hpp"
#include "deltaic/result.hpp"

namespace deltaic {

/// Takes a function's result.
class DELTAIC_API ResultVisitor : public CellVisitor {
 public:
  /// A number of single precision, for which the inferred type is `FLOAT`.
  virtual void single(float value) = 0;
};

/// The records that a function has to run on. Use it only on the thread that was given it. Whatever a method
/// throws must leave `Function::run`.
class DELTAIC_API Work {
 public:
  virtual ~Work() = default;

  /// More records, or nothing at the end. The first column numbers them, and the others are the arguments.
  virtual std::optional<Result> next() = 0;
  /// Each record takes one call of these two, in any order. `show` gives the result to its visitor as one
  /// value. A value that does not fit the column is a failure of that record.
  virtual void succeed(std::uint64_t record, const std::function<void(ResultVisitor&)>& show) = 0;
  virtual void fail(std::uint64_t record, const std::string& reason) = 0;
  /// Says that a record's outcome, which is yet to be given, depends on the local file at this absolute path.
  /// Without a record, all outcomes do. The function runs again when the file's content changes.
  virtual void note_file(std::optional<std::uint64_t> record, const std::string& path) = 0;
  /// Call now and then while waiting for others, so that their finished results are committed.
  virtual void keep_up() = 0;
};

struct Function {
  struct Parameter {
    /// A column, or a path into one such as `file.size`.
    std::string field;
    /// If so, it is left out where there is no such field.
    bool optional = false;
  };

  struct Identity {
    std::string code;
    /// If not empty, says what `code` does not cover. No result is then reused, and a warning has this text.
    std::string unknown;
    /// Where `code` is only a label: what tells this function from others that have the same one.
    std::string origin;
  };

  /// Names what `run` computes. Results are reused only for the same code.
  std::string code;
  std::vector<Parameter> parameters;
  /// The SQL type of a result, or of one item of it for `gen`. If empty, the results decide.
  std::string type;
  /// Called only if there is work. The results that it has given are kept even if it throws.
  std::function<void(Work&)> run;
  /// If set, it is asked before each run of the chain, in place of `code`.
  std::function<Identity()> identify;
};

/// For `Store::create_function`. Its result must follow from its arguments, and is NULL without a call if one
/// of those is. It is called on one thread at a time, and must not use the store.
struct ScalarFunction {
  /// The SQL type of each, or `ANY`.
  std::vector<std::string> parameters;
  std::string return_type;
  /// Names what it computes, such as "v2". Without one, no result outlasts this registration.
  std::string code;

  // Set one of these three.

  /// A value that `Value` cannot hold exactly comes, and may be given, as its SQL text.
  std::function<Value(const std::vector<Value>& arguments)> call;
  /// Gives one column, with a result for each row.
  std::function<Rows(const Result& arguments)> call_batch;
  /// As for a chain, but a record that fails ends the statement.
  std::function<void(Work&)> run;

  /// If set, it is asked now and before each refresh that is not a follower's, in place of `code`.
  std::function<Function::Identity()> identify;
};

struct CommandOptions {
  /// How many programs run at once.
  unsigned jobs = 1;
  /// Asked often. If it says so, the programs are killed and `Interrupted` is thrown.
  std::function<bool()> should_stop;
};

/// Runs a program on each local `file`, and gives a struct of its standard `output` and exit `status`. The
/// command is split into words, which quotes may group, and `{}` stands for the file. No shell is involved.
/// An edit to the program, or to a file that the command names, makes it run again.
DELTAIC_API Function command_function(const std::string& command, const CommandOptions& options = {});

}  // namespace deltaic
