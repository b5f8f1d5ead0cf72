#include "sql/folds.hpp"

#include <duckdb/execution/expression_executor.hpp>

#include "sql/errors.hpp"
#include "zset/encoding.hpp"
#include "zset/scalar_encoding.hpp"

namespace deltaic::sql {
namespace {

using duckdb::LogicalType;

std::string encoded(double value) {
  std::string bytes(1 + sizeof value, '\0');
  encode_scalar(bytes.data(), value, false);
  return bytes;
}

double decoded(const char* in) { return decode_scalar<double>(in); }

/// A fold over doubles that passes over NULLs, and starts from its first value.
template <class Next>
FoldStep numeric_fold(Next next) {
  return [next](FoldState& state, std::span<const char* const> arguments) {
    if (std::ranges::any_of(arguments,
                            [](const char* in) { return static_cast<std::uint8_t>(*in) == tag::kNull; }))
      return;
    const double x = decoded(arguments[0]);
    const bool first = state.value.empty();
    const double value = next(first ? x : decoded(state.value.data()), x, arguments, state.memory);
    state.value = encoded(first ? x : value);
  };
}

duckdb::Value decode_value(const char* in, const LogicalType& type) {
  duckdb::Vector column(type, 1);
  decode_column(&in, 1, column);
  return column.GetValue(0);
}

struct Registry {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<const Callback>> callbacks;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

std::shared_ptr<const Callback> find_callback(const std::string& name) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().callbacks.find(name);
  return found == registry().callbacks.end() ? nullptr : found->second;
}

// The folds as DuckDB's aggregates. A state is a pointer, null until its first row.

struct BoundFold final : duckdb::FunctionData {
  BoundFold(FoldStep fold, std::string identity) : step(std::move(fold)), name(std::move(identity)) {}
  duckdb::unique_ptr<FunctionData> Copy() const override { return duckdb::make_uniq<BoundFold>(step, name); }
  bool Equals(const FunctionData& other) const override { return name == other.Cast<BoundFold>().name; }

  FoldStep step;
  /// Of the callback, if it is one.
  std::string name;
};

duckdb::unique_ptr<duckdb::FunctionData> bind_fold(duckdb::BindAggregateFunctionInput& input) {
  auto& function = input.GetBoundFunction();
  auto& arguments = input.GetArguments();
  if (function.GetName() != kScanFunction) {
    return duckdb::make_uniq<BoundFold>(built_in_fold(function.GetName().GetIdentifierName()), "");
  }
  if (!arguments[0]->IsFoldable()) throw duckdb::BinderException("deltaic_scan needs a constant name");
  const std::string name =
      duckdb::ExpressionExecutor::EvaluateScalar(input.GetClientContext(), *arguments[0]).ToString();
  function.SetReturnType(arguments[2]->GetReturnType());
  return duckdb::make_uniq<BoundFold>(
      callback_fold(name, arguments[1]->GetReturnType(), arguments[2]->GetReturnType()), name);
}

/// Calls `visit` with each row's number and state.
template <class Visit>
void for_each_state(duckdb::Vector& states, duckdb::idx_t count, Visit visit) {
  duckdb::UnifiedVectorFormat format;
  states.ToUnifiedFormat(format);
  const auto* pointers = reinterpret_cast<FoldState** const*>(format.data);
  for (duckdb::idx_t row = 0; row < count; ++row) visit(row, *pointers[format.sel->get_index(row)]);
}

void update_fold(duckdb::Vector* inputs, duckdb::AggregateInputData& data, duckdb::idx_t columns,
                 duckdb::Vector& states, duckdb::idx_t count) {
  const auto& fold = data.bind_data->Cast<BoundFold>();
  duckdb::DataChunk rows;
  for (duckdb::idx_t i = 0; i < columns; ++i) {
    if (data.function.GetName() != kScanFunction || i == 1)
      rows.data.push_back(duckdb::Vector::Ref(inputs[i]));
  }
  rows.SetCardinalityUnsafe(count);
  RowEncoder encoder(exact_fields(rows.ColumnCount()));
  encoder.encode(rows);
  std::vector<const char*> arguments(rows.ColumnCount());
  for_each_state(states, count, [&](duckdb::idx_t row, FoldState*& state) {
    const char* in = encoder.row(row).data();
    for (std::size_t i = 0; i < arguments.size(); ++i)
      in = skip_value(arguments[i] = in, rows.data[i].GetType());
    if (state == nullptr) state = new FoldState;
    called_by_duckdb([&] { fold.step(*state, arguments); });
  });
}

void finish_fold(duckdb::Vector& states, duckdb::AggregateFinalizeInputData&, duckdb::Vector& result,
                 duckdb::idx_t count, duckdb::idx_t offset) {
  for_each_state(states, count, [&](duckdb::idx_t row, const FoldState* state) {
    const bool null = state == nullptr || state->value.empty();
    result.SetValue(
        offset + row,
        null ? duckdb::Value(result.GetType())
             : decode_value((state->value + std::string(kDecodePadding, '\0')).data(), result.GetType()));
  });
}

/// Two states cannot be put together, so a fold runs only where DuckDB feeds one state all of its rows.
void combine_folds(duckdb::Vector& sources, duckdb::Vector& targets, duckdb::AggregateInputData&,
                   duckdb::idx_t count) {
  std::vector<FoldState*> from(count);
  for_each_state(sources, count, [&](duckdb::idx_t row, FoldState* state) { from[row] = state; });
  for_each_state(targets, count, [&](duckdb::idx_t row, FoldState*& state) {
    if (from[row] == nullptr) return;
    if (state != nullptr)
      throw duckdb::InvalidInputException("a fold needs its rows in order; use it with OVER (ORDER BY ...)");
    state = new FoldState(*from[row]);
  });
}

}  // namespace

FoldStep built_in_fold(const std::string& function) {
  using Arguments = std::span<const char* const>;
  const auto blend = [](double before, double x, double alpha) { return alpha * x + (1 - alpha) * before; };
  if (function == "product")
    return numeric_fold([](double before, double x, Arguments, std::string&) { return before * x; });
  if (function == "deltaic_ema") {
    return numeric_fold([=](double before, double x, Arguments arguments, std::string&) {
      return blend(before, x, decoded(arguments[1]));
    });
  }
  if (function != "deltaic_tema") return nullptr;
  return numeric_fold([=](double before, double x, Arguments arguments, std::string& last_time) {
    const double gap = last_time.empty() ? 0 : decoded(arguments[1]) - decoded(last_time.data());
    last_time = encoded(decoded(arguments[1]));
    return blend(before, x, 1 - std::exp(-decoded(arguments[2]) * gap));
  });
}

void register_callback(const std::string& name, Callback callback) {
  auto added = std::make_shared<const Callback>(std::move(callback));
  const std::lock_guard lock(registry().mutex);
  registry().callbacks[name].swap(added);
}

void forget_callbacks() {
  decltype(Registry::callbacks) forgotten;
  const std::lock_guard lock(registry().mutex);
  registry().callbacks.swap(forgotten);
}

bool has_callback(const std::string& name) { return find_callback(name) != nullptr; }

FoldStep callback_fold(std::string name, LogicalType row, LogicalType result) {
  return [name = std::move(name), row = std::move(row), result = std::move(result)](
             FoldState& state, std::span<const char* const> arguments) {
    const auto callback = find_callback(name);
    if (!callback) throw QueryError("this process has not registered the function " + name);
    if (state.value.empty()) state.memory = callback->initial_state;
    duckdb::DataChunk value;
    value.data.emplace_back(
        callback->step(state.memory, decode_value(arguments[0], row)).DefaultCastAs(result),
        duckdb::count_t(1));
    RowEncoder encoder(exact_fields(1));
    encoder.encode(value);
    state.value = encoder.row(0);
  };
}

void register_folds(duckdb::ExtensionLoader& loader) {
  const auto add = [&](const char* name, const Types& arguments, const LogicalType& result) {
    duckdb::AggregateFunction function(
        name, arguments, result, [](duckdb::AggregateStateInput&) -> duckdb::idx_t { return sizeof(void*); },
        [](duckdb::AggregateStateInput&, duckdb::data_ptr_t* states, duckdb::idx_t count) {
          for (duckdb::idx_t i = 0; i < count; ++i) std::memset(states[i], 0, sizeof(void*));
        },
        update_fold, combine_folds, finish_fold, duckdb::FunctionNullHandling::SPECIAL_HANDLING, nullptr,
        bind_fold,
        [](duckdb::Vector& states, duckdb::AggregateInputData&, duckdb::idx_t count) {
          for_each_state(states, count,
                         [](duckdb::idx_t, FoldState*& state) { delete std::exchange(state, nullptr); });
        });
    function.SetIsHolistic(true);
    loader.RegisterFunction(function);
  };
  add("deltaic_ema", {LogicalType::DOUBLE, LogicalType::DOUBLE}, LogicalType::DOUBLE);
  add("deltaic_tema", {LogicalType::DOUBLE, LogicalType::DOUBLE, LogicalType::DOUBLE}, LogicalType::DOUBLE);
  add(kScanFunction, {LogicalType::VARCHAR, LogicalType::ANY, LogicalType::ANY}, LogicalType::ANY);
}

}  // namespace deltaic::sql
