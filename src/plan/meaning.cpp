#include "plan/meaning.hpp"

#include <cmath>

#include <duckdb/planner/expression/list.hpp>
#include <duckdb/planner/expression_iterator.hpp>

#include "base/hash.hpp"

namespace deltaic::plan {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;
using Operands = Namer::Operands;

bool is_among(const std::string& name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

bool is_all_null(const Namer::Operand& operand) {
  return operand.meaning.domain.id() == LogicalTypeId::SQLNULL;
}

bool is_whole(const Namer::Operand& operand) { return operand.meaning.domain.IsIntegral(); }

Meaning null_meaning() { return {"NULL", LogicalType::SQLNULL}; }

std::string types_of(const Operands& operands) {
  std::string text;
  for (const auto& operand : operands) text += " " + (is_all_null(operand) ? "" : operand.type.ToString());
  return text;
}

/// Hashed, since a name would otherwise double in length with each level of an expression.
Meaning applied(std::string function, const Operands& operands, LogicalType domain) {
  Meaning result{.domain = std::move(domain)};
  for (const auto& operand : operands) {
    function += "," + operand.meaning.name;
    result.may_sign_zero |= operand.meaning.may_sign_zero;
  }
  result.name = std::to_string(hash64(function));
  return result;
}

/// For a result that is one of the operands, or whole if they are.
LogicalType common_domain(const Operands& operands, const LogicalType& result) {
  std::optional<LogicalType> common;
  for (const auto& operand : operands) {
    if (operand.type != result || is_all_null(operand)) continue;
    const LogicalType domain = is_whole(operand) ? LogicalType::HUGEINT : operand.meaning.domain;
    if (common && common != domain) return result;
    common = domain;
  }
  return common.value_or(result);
}

Meaning constant_meaning(const duckdb::Value& value) {
  constexpr std::size_t kDigitsOfADouble = 15;
  const LogicalType& type = value.type();
  if (value.IsNull()) return null_meaning();
  const std::string text = value.ToString();
  if (type == LogicalType::DATE) return {"time " + text + " 00:00:00", type};
  if (type == LogicalType::TIMESTAMP || type == LogicalType::TIMESTAMP_NS) return {"time " + text, type};
  if (!type.IsNumeric() || type == LogicalType::FLOAT || text.size() > kDigitsOfADouble)
    return {type.ToString() + " " + text, type};
  const auto number = value.GetValue<double>();
  return {duckdb::Value::DOUBLE(number).ToString(), std::fmod(number, 1) == 0 ? LogicalType::HUGEINT : type};
}

/// The least value of the constants among the operands; nothing if there is none.
std::optional<double> least_constant(std::span<const Expr> operands) {
  std::optional<double> least;
  for (const Expr& operand : operands) {
    if (operand->GetExpressionClass() != duckdb::ExpressionClass::BOUND_CONSTANT) continue;
    const duckdb::Value& value = operand->Cast<duckdb::BoundConstantExpression>().GetValue();
    if (!value.IsNull() && value.type().IsNumeric())
      least = std::min(least.value_or(HUGE_VAL), value.GetValue<double>());
  }
  return least;
}

/// Nothing unless the call is arithmetic, in which only whole numbers give the same in every type.
std::optional<Meaning> arithmetic_meaning(const std::string& name,
                                          const duckdb::BoundFunctionExpression& call,
                                          const Operands& operands, bool is_repeated) {
  constexpr double kFewBinaryPlaces = 1024;
  if (!std::ranges::all_of(operands, [](const auto& operand) { return operand.type.IsNumeric(); }) ||
      operands.empty() || call.GetReturnType() == LogicalType::FLOAT)
    return std::nullopt;
  const bool rounds = call.GetReturnType() == LogicalType::DOUBLE;
  const auto fractions = std::ranges::count_if(operands, std::not_fn(is_whole));
  const std::optional<double> constant = least_constant(call.GetChildren());
  Meaning result;
  if (is_among(name, {"+", "-", "*"})) {
    // Doubles hold halves and quarters as decimals do.
    const double fraction = std::fmod(constant.value_or(0) * kFewBinaryPlaces, kFewBinaryPlaces);
    if (fractions > 1 || (fractions == 1 && (fraction == 0 || std::fmod(fraction, 1) != 0)))
      return applied(name + (rounds ? " rounded" : " exact"), operands, call.GetReturnType());
    result = applied(name, operands, fractions == 0 ? LogicalType::HUGEINT : LogicalType::DOUBLE);
  } else {
    const double second = least_constant(std::span(call.GetChildren()).subspan(1)).value_or(-1);
    const bool is_same = operands.size() == 1
                             ? is_among(name, {"abs", "sign", "floor", "ceil", "round", "trunc"})
                             : (name == "%" && second > 0) || (name == "round" && second >= 0);
    if (!is_same || fractions > 0) return std::nullopt;
    result = applied(name, operands, LogicalType::HUGEINT);
  }
  const bool signs_zero =
      name == "%" || (name == "*" && constant.value_or(0) <= 0) || (name == "-" && operands.size() == 1);
  result.may_sign_zero |= rounds && is_repeated && signs_zero;
  return result;
}

LogicalType field_domain(const LogicalType& domain, const duckdb::Expression& key,
                         const LogicalType& otherwise) {
  if (domain.id() != LogicalTypeId::STRUCT ||
      key.GetExpressionClass() != duckdb::ExpressionClass::BOUND_CONSTANT)
    return otherwise;
  for (const auto& [name, type] : duckdb::StructType::GetChildTypes(domain)) {
    if (name == key.Cast<duckdb::BoundConstantExpression>().GetValue().ToString()) return type;
  }
  return otherwise;
}

}  // namespace

bool keeps_values(const LogicalType& domain, const LogicalType& type) {
  if (domain == type || domain.id() == LogicalTypeId::SQLNULL) return true;
  if (domain.IsIntegral()) return type.IsNumeric() && type != LogicalType::FLOAT;
  if (domain == LogicalType::DATE && type == LogicalType::TIMESTAMP) return true;
  if (domain == LogicalType::DATE || domain == LogicalType::TIMESTAMP)
    return type == LogicalType::TIMESTAMP_NS;
  if (domain.id() != type.id()) return domain == LogicalType::FLOAT && type == LogicalType::DOUBLE;
  if (type.id() == LogicalTypeId::DECIMAL)
    return duckdb::DecimalType::GetScale(domain) <= duckdb::DecimalType::GetScale(type);
  if (type.id() == LogicalTypeId::LIST)
    return keeps_values(duckdb::ListType::GetChildType(domain), duckdb::ListType::GetChildType(type));
  if (type.id() != LogicalTypeId::STRUCT) return false;
  const auto& before = duckdb::StructType::GetChildTypes(domain);
  const auto& after = duckdb::StructType::GetChildTypes(type);
  return before.size() <= after.size() &&
         std::equal(before.begin(), before.end(), after.begin(), [](const auto& was, const auto& is) {
           return was.first == is.first && keeps_values(was.second, is.second);
         });
}

Meaning Namer::of(const duckdb::Expression& expression, bool is_repeated) {
  using enum duckdb::ExpressionClass;
  if (const auto column = as_column(expression)) return columns.at(*column);
  const auto kind = expression.GetExpressionClass();
  if (kind == BOUND_CONSTANT)
    return constant_meaning(expression.Cast<duckdb::BoundConstantExpression>().GetValue());
  if (kind == BOUND_WINDOW) return of_window(expression.Cast<duckdb::BoundWindowExpression>());
  const LogicalType& type = expression.GetReturnType();
  if (kind != BOUND_FUNCTION && kind != BOUND_CASE && kind != BOUND_CONJUNCTION && kind != BOUND_OPERATOR)
    return {expression.ToString() + type.ToString(), type};
  Operands operands;
  duckdb::ExpressionIterator::EnumerateChildren(expression, [&](const duckdb::Expression& child) {
    operands.push_back({of(child, is_repeated), child.GetReturnType()});
  });
  if (kind == BOUND_FUNCTION)
    return of_function(expression.Cast<duckdb::BoundFunctionExpression>(), operands, is_repeated);
  return applied(duckdb::ExpressionTypeToString(expression.GetExpressionType()), operands,
                 common_domain(operands, type));
}

Meaning Namer::of_function(const duckdb::BoundFunctionExpression& call, const Operands& arguments,
                           bool is_repeated) {
  using enum duckdb::ExpressionType;
  const std::string name = call.Function().GetName().GetIdentifierName();
  const LogicalType& type = call.GetReturnType();
  if (duckdb::BoundCastExpression::IsCast(call)) {
    const bool tries = duckdb::BoundCastExpression::IsTryCast(call);
    const Meaning& operand = arguments[0].meaning;
    if (is_all_null(arguments[0]) || (!tries && keeps_values(operand.domain, type))) return operand;
    return applied((tries ? "try " : "cast ") + type.ToString() + types_of(arguments), arguments, type);
  }
  const auto kind = call.GetExpressionType();
  const bool has_null = std::ranges::any_of(arguments, is_all_null);
  if (as_comparison(call)) {
    if (has_null && kind != COMPARE_DISTINCT_FROM && kind != COMPARE_NOT_DISTINCT_FROM) return null_meaning();
    return applied(duckdb::ExpressionTypeToString(kind), arguments, type);
  }
  if (auto meaning = arithmetic_meaning(name, call, arguments, is_repeated); meaning && !has_null)
    return *meaning;
  const bool shifts_time = is_among(name, {"+", "-"}) && arguments.back().type == LogicalType::INTERVAL;
  const bool ignores_types =
      kind == COMPARE_BETWEEN || shifts_time ||
      is_among(name, {"greatest",       "least",        "list_value",    "struct_pack", "row",
                      "struct_extract", "list_extract", "array_extract", "len",         "length",
                      "list_contains",  "date_trunc",   "datetrunc",     "year",        "quarter",
                      "month",          "week",         "day",           "dayofweek",   "hour",
                      "minute",         "second"});
  Meaning result = applied(ignores_types ? name : name + types_of(arguments), arguments, type);
  if (is_among(name, {"greatest", "least"})) result.domain = common_domain(arguments, type);
  if (name == "struct_extract" && arguments.size() == 2)
    result.domain = field_domain(arguments[0].meaning.domain, *call.GetChildren()[1], type);
  result.name = variant(result.name, call.BindInfo().get());
  return result;
}

Meaning Namer::of_window(const duckdb::BoundWindowExpression& call) {
  const auto number = [](auto value) { return " " + std::to_string(static_cast<int>(value)); };
  std::string details = number(call.GetExpressionType()) + number(call.WindowStart()) +
                        number(call.WindowEnd()) + number(call.WindowExclude()) + number(call.Distinct()) +
                        number(call.IgnoreNulls());
  for (const auto& key : call.ArgOrders()) details += number(key.type) + number(key.null_order);
  bool may_sign_zero = false;
  duckdb::ExpressionIterator::EnumerateChildren(call, [&](const duckdb::Expression& child) {
    const Meaning meaning = of(child, true);
    details += "," + meaning.name;
    may_sign_zero |= meaning.may_sign_zero;
  });
  Operands arguments;
  for (const Expr& child : call.GetChildren())
    arguments.push_back({of(*child, true), child->GetReturnType()});
  // The functions that are no aggregates count rows, or give the value of one.
  const bool interpolates = call.GetExpressionType() == duckdb::ExpressionType::WINDOW_FILL;
  const std::string function = call.AggregateFunction()
                                   ? call.AggregateFunction()->GetName().GetIdentifierName()
                                   : std::string(interpolates ? "fill" : "first");
  Meaning result = of_aggregate(function, arguments, details, call.BindInfo().get(), call.GetReturnType());
  result.may_sign_zero |= may_sign_zero;
  return result;
}

Meaning Namer::of_aggregate(const std::string& function, const Operands& arguments,
                            const std::string& details, const duckdb::FunctionData* bound,
                            const LogicalType& result) {
  const bool picks =
      function.starts_with("arg") ||
      is_among(function, {"min", "max", "min_by", "max_by", "first", "last", "any", "any_value", "arbitrary",
                          "first_value", "last_value", "mode", "quantile", "quantile_disc"});
  const bool adds = is_among(function, {"sum", "count", "avg", "mean"});
  const auto interpolates_doubles = [](const Operand& operand) {
    return operand.type.IsIntegral() || operand.type == LogicalType::DOUBLE || is_all_null(operand);
  };
  const bool ignores_types = picks || adds ||
                             is_among(function, {"list", "array_agg", "histogram", "entropy"}) ||
                             (is_among(function, {"median", "quantile_cont", "mad"}) &&
                              std::ranges::all_of(arguments, interpolates_doubles));
  Meaning meaning =
      applied(function + details + (ignores_types ? "" : types_of(arguments)), arguments, result);
  if (picks) meaning.domain = common_domain(arguments, result);
  if (function == "sum" && is_whole(arguments[0])) meaning.domain = LogicalType::HUGEINT;
  meaning.may_sign_zero &= !adds;
  meaning.name = variant(meaning.name, adds ? nullptr : bound);
  return meaning;
}

std::string Namer::variant(const std::string& name, const duckdb::FunctionData* bound) {
  auto& known = variants_[name];
  auto found = std::ranges::find_if(known, [&](const duckdb::FunctionData* other) {
    return other == bound || (other != nullptr && bound != nullptr && typeid(*other) == typeid(*bound) &&
                              other->Equals(*bound));
  });
  if (found == known.end()) found = known.insert(found, bound);
  return name + "." + std::to_string(found - known.begin());
}

}  // namespace deltaic::plan
