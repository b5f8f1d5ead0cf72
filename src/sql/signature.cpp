#include "sql/signature.hpp"

#include <charconv>

#include <duckdb/parser/expression/cast_expression.hpp>
#include <duckdb/parser/expression/function_expression.hpp>
#include <duckdb/parser/expression/operator_expression.hpp>
#include <duckdb/parser/expression/parameter_expression.hpp>
#include <duckdb/parser/expression/subquery_expression.hpp>
#include <duckdb/parser/parsed_expression_iterator.hpp>
#include <duckdb/planner/planner.hpp>

namespace deltaic::sql {
namespace {

using ParsedPart = duckdb::unique_ptr<duckdb::ParsedExpression>;

class SignatureFinder {
 public:
  SignatureFinder(duckdb::ClientContext& context, const PreparedStatement& statement, Types given)
      : context_(context), statement_(statement), found_{std::move(given)} {}

  Signature find() {
    // Each trial is a binding.
    constexpr int kMostTried = 16;
    if (bind(Help::kNone)) return found_;
    if (failure_) std::rethrow_exception(failure_);
    if (bind(Help::kSiblings)) return found_;
    int tried = 0;
    for (duckdb::LogicalType& type : found_.parameters) {
      if (type.IsValid()) continue;
      type = duckdb::LogicalType::VARCHAR;
      if (++tried <= kMostTried && try_candidates(type)) return found_;
    }
    if (bind(Help::kNone) || bind(Help::kNulls)) return found_;
    if (failure_) std::rethrow_exception(failure_);
    throw QueryError("the columns of this statement depend on the values of its parameters");
  }

 private:
  enum class Help : std::uint8_t {
    kNone,
    /// An open parameter in arithmetic or in `ANY` gets the type of the other operand.
    kSiblings,
    /// For what needs values to be bound, such as a table function.
    kNulls,
  };

  /// Leaves the first that is no mistake, and says whether that settles all.
  bool try_candidates(duckdb::LogicalType& type) {
    using enum duckdb::LogicalTypeId;
    for (const duckdb::LogicalType& candidate : Types{VARCHAR, BIGINT, DOUBLE, INTERVAL, TIMESTAMP_TZ,
                                                      BOOLEAN, duckdb::LogicalType::LIST(VARCHAR)}) {
      type = candidate;
      if (bind(Help::kNone)) return true;
      if (!failure_) return false;
    }
    type = VARCHAR;
    return false;
  }

  duckdb::LogicalType* type_of(const duckdb::Identifier& parameter) {
    const std::string& name = parameter.GetIdentifierName();
    std::size_t number = 0;
    std::from_chars(name.data(), name.data() + name.size(), number);
    return number >= 1 && number <= found_.parameters.size() ? &found_.parameters[number - 1] : nullptr;
  }

  duckdb::LogicalType* type_of(const duckdb::ParsedExpression& part) {
    return part.GetExpressionClass() == duckdb::ExpressionClass::PARAMETER
               ? type_of(part.Cast<duckdb::ParameterExpression>().Identifier())
               : nullptr;
  }

  static void give_type_of(ParsedPart sibling, ParsedPart& parameter) {
    parameter = duckdb::make_uniq<duckdb::OperatorExpression>(duckdb::ExpressionType::OPERATOR_COALESCE,
                                                              std::move(parameter), std::move(sibling));
  }

  /// The parser makes `x = ANY($1)` a subquery of `unnest($1)`.
  void pair_with_item(duckdb::SubqueryExpression& any) {
    if (any.GetChild() == nullptr) return;
    duckdb::ParsedExpressionIterator::EnumerateQueryNodeChildren(
        *any.SubqueryMutable()->node, [&](ParsedPart& call) {
          if (call->GetExpressionClass() != duckdb::ExpressionClass::FUNCTION ||
              call->Cast<duckdb::FunctionExpression>().FunctionName() != "unnest")
            return;
          duckdb::ParsedExpressionIterator::EnumerateChildren(*call, [&](ParsedPart& list) {
            if (type_of(*list) == nullptr) return;
            duckdb::vector<ParsedPart> items;
            items.push_back(any.GetChild()->Copy());
            give_type_of(duckdb::make_uniq<duckdb::FunctionExpression>(duckdb::Identifier("list_value"),
                                                                       std::move(items)),
                         list);
          });
        });
  }

  void pair_with_sibling(duckdb::ParsedExpression& part) {
    if (part.GetExpressionClass() == duckdb::ExpressionClass::SUBQUERY)
      pair_with_item(part.Cast<duckdb::SubqueryExpression>());
    if (part.GetExpressionClass() != duckdb::ExpressionClass::FUNCTION) return;
    auto& call = part.Cast<duckdb::FunctionExpression>();
    auto& operands = call.GetArgumentsMutable();
    const std::string& name = call.FunctionName().GetIdentifierName();
    if (operands.size() != 2 || name.find_first_not_of("+-*/%") != std::string::npos) return;
    for (const std::size_t side : {0, 1}) {
      ParsedPart& operand = operands[side].GetExpressionMutable();
      if (type_of(*operand) != nullptr)
        return give_type_of(operands[1 - side].GetExpression().Copy(), operand);
    }
  }

  /// Notes the types that DuckDB finds, and says whether all are known.
  bool bind(Help help) try {
    failure_ = nullptr;
    auto copy = statement_.parsed().Copy();
    duckdb::Planner planner(context_);
    for_each_expression(*copy, [&](ParsedPart& part) {
      if (help == Help::kSiblings) pair_with_sibling(*part);
      if (const duckdb::LogicalType* type = type_of(*part); type != nullptr && type->IsValid())
        part = duckdb::make_uniq<duckdb::CastExpression>(*type, std::move(part));
    });
    for (const auto& [name, place] : copy->named_param_map) {
      if (help == Help::kNulls && type_of(name) != nullptr)
        planner.parameter_data.emplace(name, duckdb::BoundParameterData(duckdb::Value(*type_of(name))));
    }
    planner.CreatePlan(std::move(copy));
    for (const auto& [name, place] : planner.value_map) {
      if (duckdb::LogicalType* type = type_of(name);
          type != nullptr && !type->IsValid() && place->return_type.id() != duckdb::LogicalTypeId::SQLNULL)
        *type = place->return_type;
    }
    if (!planner.plan || !std::ranges::all_of(found_.parameters, &duckdb::LogicalType::IsValid) ||
        !std::ranges::all_of(planner.types, &duckdb::LogicalType::IsValid))
      return false;
    if (planner.properties.return_type == duckdb::StatementReturnType::QUERY_RESULT) {
      found_.names = duckdb::IdentifiersToStrings(planner.names);
      found_.types = planner.types;
    }
    return true;
  } catch (const duckdb::Exception&) {
    try {
      rethrow_pointing_into(statement_.parsed().query);
    } catch (const Error&) {
      failure_ = std::current_exception();
    }
    return false;
  }

  duckdb::ClientContext& context_;
  const PreparedStatement& statement_;
  Signature found_;
  std::exception_ptr failure_;
};

}  // namespace

Signature signature_of(duckdb::ClientContext& context, const PreparedStatement& statement, Types given) {
  Signature found;
  std::exception_ptr failure;
  context.RunFunctionInTransaction([&] {
    try {
      found = SignatureFinder(context, statement, std::move(given)).find();
    } catch (const Error&) {
      failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
  return found;
}

}  // namespace deltaic::sql
