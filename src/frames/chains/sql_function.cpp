// `Store::create_function`: the user's code as a function of SQL.

#include <duckdb/common/types/uuid.hpp>

#include "database/result_builder.hpp"
#include "database/store_impl.hpp"
#include "deltaic/function.hpp"
#include "frames/chains/datum.hpp"
#include "frames/compiler/output.hpp"
#include "sql/arrow_input.hpp"
#include "sql/user_functions.hpp"
#include "views/readers.hpp"

namespace deltaic::frames::chains {
namespace {

using Outcomes = sql::UserFunction::Outcomes;

/// The calls for one batch of arguments.
class BatchWork final : public Work {
 public:
  BatchWork(const std::string& name, duckdb::ClientContext& context, duckdb::DataChunk& arguments,
            Outcomes& outcomes, const store::Client* client)
      : name_(name), context_(context), arguments_(arguments), outcomes_(outcomes), client_(client) {}

  std::optional<Result> next() override {
    return std::exchange(has_given_, true) ? std::nullopt : std::optional(page(true));
  }

  void succeed(std::uint64_t record, const std::function<void(ResultVisitor&)>& show) override {
    try {
      set(record, Datum::of(show).as(outcomes_.values.GetType()));
    } catch (const Misfit& misfit) {
      fail(record, std::string("its result is not of its return type: ") + misfit.what());
    }
  }

  void fail(std::uint64_t record, const std::string& reason) override {
    constexpr std::size_t kLongestShown = 80;
    std::string shown;
    for (std::size_t i = 0; i < arguments_.ColumnCount() && record < arguments_.size(); ++i) {
      const std::string value = arguments_.GetValue(i, record).ToSQLString();
      shown += (i == 0 ? "" : ", ") + (value.size() > kLongestShown ? "..." : value);
    }
    stop(QueryError(name_ + "(" + shown + ") failed: " + reason));
  }

  void note_file(std::optional<std::uint64_t> /*record*/, const std::string& /*path*/) override {
    outcomes_.read_files = true;
  }

  void keep_up() override {
    if (client_ != nullptr && client_->is_interrupted) stop(Interrupted("interrupted"));
  }

  void run(const ScalarFunction& function) {
    try {
      // Nothing tells which files it reads.
      outcomes_.read_files = !function.run;
      function.run ? function.run(*this) : function.call ? call_each(function) : call_once(function);
    } catch (const std::exception& error) {
      // What it let through may have been through another language.
      if (stopped_by_) std::rethrow_exception(stopped_by_);
      if (dynamic_cast<const Interrupted*>(&error) != nullptr) throw;
      throw QueryError(name_ + " failed: " + duckdb::ErrorData(error).RawMessage());
    }
    if (std::count(outcomes_.is_done.begin(), outcomes_.is_done.end(), false) > 0)
      throw QueryError(name_ + " left some rows without a result");
  }

 private:
  template <class Failure>
  [[noreturn]] void stop(const Failure& failure) {
    stopped_by_ = std::make_exception_ptr(failure);
    std::rethrow_exception(stopped_by_);
  }

  Result page(bool is_numbered) const {
    duckdb::DataChunk rows;
    if (is_numbered) rows.data.emplace_back(duckdb::LogicalType::BIGINT).Sequence(0, 1, arguments_.size());
    for (const duckdb::Vector& column : arguments_.data) rows.data.push_back(duckdb::Vector::Ref(column));
    rows.SetCardinalityUnsafe(arguments_.size());
    std::vector<std::string> names;
    while (names.size() < rows.ColumnCount()) names.push_back("column" + std::to_string(names.size()));
    database::ResultBuilder builder(context_, names, rows.GetTypes());
    builder.add(rows);
    return builder.finish();
  }

  void set(std::uint64_t record, const duckdb::Value& value) {
    if (record >= arguments_.size()) fail(record, "it gave a result for a record that there is not");
    outcomes_.values.SetValue(record, value);
    outcomes_.is_done[record] = true;
    keep_up();
  }

  void call_each(const ScalarFunction& function) {
    for (std::vector<Value>& row : page(true).fetchall()) {
      const auto record = static_cast<std::uint64_t>(std::get<std::int64_t>(row[0]));
      row.erase(row.begin());
      duckdb::Value value;
      try {
        value = database::to_duckdb(function.call(row)).CastAs(context_, outcomes_.values.GetType());
      } catch (const std::exception& error) {
        fail(record, duckdb::ErrorData(error).RawMessage());
      }
      set(record, value);
    }
  }

  void call_once(const ScalarFunction& function) {
    sql::ArrowReader results(context_, function.call_batch(page(false)));
    if (results.types().size() != 1) throw QueryError("it must give one column");
    std::size_t count = 0;
    while (duckdb::DataChunk* rows = results.next()) {
      if (count + rows->size() <= arguments_.size()) {
        duckdb::Vector values(outcomes_.values.GetType(), rows->size());
        duckdb::VectorOperations::Cast(context_, rows->data[0], values, rows->size());
        duckdb::VectorOperations::Copy(values, outcomes_.values, rows->size(), 0, count);
      }
      count += rows->size();
    }
    if (count != arguments_.size())
      throw QueryError("a batch of " + std::to_string(arguments_.size()) +
                       " rows needs as many results, not " + std::to_string(count));
    duckdb::FlatVector::SetSize(outcomes_.values, count + 1);
    outcomes_.is_done.assign(count, true);
  }

  const std::string& name_;
  duckdb::ClientContext& context_;
  duckdb::DataChunk& arguments_;
  Outcomes& outcomes_;
  const store::Client* client_;
  bool has_given_ = false;
  std::exception_ptr stopped_by_;
};

/// The user's code, with a connection for its conversions: the one that calls it is in the middle of a query.
struct RegisteredCode {
  RegisteredCode(std::string given_name, ScalarFunction given, duckdb::ClientContext& user)
      : name(std::move(given_name)), function(std::move(given)), connection(*user.db) {
    sql::copy_settings(user, *connection.context);
  }

  void run(duckdb::DataChunk& arguments, Outcomes& outcomes, const store::Client* client) {
    const std::lock_guard lock(mutex);
    const views::ReadingScope reading(connection);
    BatchWork(name, *connection.context, arguments, outcomes, client).run(function);
  }

  void identify(sql::UserFunction& identified) const {
    Function::Identity identity = function.identify ? function.identify() : Function::Identity{function.code};
    if (identity.code.empty() && identity.unknown.empty())
      identity.unknown = "no code names what it computes";
    // Two functions may have one label.
    const bool is_label = !function.identify || !identity.origin.empty();
    identified.code = !identity.unknown.empty() ? passing_code
                      : is_label                ? identity.code + " of " + duckdb::StringUtil::Lower(name)
                                                : identity.code;
    identified.unknown = identity.unknown;
  }

  std::string name;
  ScalarFunction function;
  duckdb::Connection connection;
  std::mutex mutex;
  std::string passing_code = duckdb::UUID::ToString(duckdb::UUID::GenerateRandomUUID());
};

duckdb::LogicalType type_named(database::Connection& connection, const std::string& function,
                               const std::string& type) try {
  const Types types = describe(connection, "SELECT CAST(NULL AS " + type + "\n)").types;
  if (types.size() != 1) throw QueryError("it is more than one");
  return types[0];
} catch (const QueryError& error) {
  throw QueryError(function + ": '" + type + "' is not a type. " + error.what());
}

void check_function(database::Connection& connection, const std::string& name,
                    const ScalarFunction& function) {
  if (name.empty()) throw QueryError("a function needs a name");
  if (int{bool{function.call}} + int{bool{function.call_batch}} + int{bool{function.run}} != 1)
    throw QueryError(name + " needs one of call, call_batch and run");
  if (function.call_batch && function.parameters.empty())
    throw QueryError(name + " takes batches, so it needs a parameter");
  bool is_taken = false;
  connection.read([&](const store::Transaction& transaction) {
    is_taken = transaction.find({store::kDefaultSchema, name}, store::Category::kMacro) ||
               views::is_built_in(connection.session(), name);
  });
  if (is_taken)
    throw QueryError("there is a built-in function or a macro named " + name + "; choose another name");
}

}  // namespace
}  // namespace deltaic::frames::chains

void deltaic::Store::create_function(const std::string& name, ScalarFunction function) {
  using namespace frames::chains;
  impl_->call([&](database::Connection& connection) {
    check_function(connection, name, function);
    sql::UserFunction added{.name = name, .result = type_named(connection, name, function.return_type)};
    for (const std::string& type : function.parameters) {
      added.parameters.push_back(duckdb::StringUtil::CIEquals(type, "ANY")
                                     ? duckdb::LogicalType::ANY
                                     : type_named(connection, name, type));
    }
    const auto code = std::make_shared<RegisteredCode>(name, std::move(function), connection.context());
    added.run = std::bind_front(&RegisteredCode::run, code);
    added.identify = std::bind_front(&RegisteredCode::identify, code);
    code->identify(added);
    sql::add_function(connection.session(), std::make_shared<const sql::UserFunction>(std::move(added)));
    // Prepared statements hold the function that they were bound to.
    connection.forget_scripts(false);
    ++connection.database().outside_changes;
  });
}
