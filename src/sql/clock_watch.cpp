#include "sql/clock_watch.hpp"

#include <duckdb/catalog/catalog_entry/scalar_function_catalog_entry.hpp>

#include "sql/unfoldable_call.hpp"

namespace deltaic::sql {
namespace {

struct ClockName {
  /// DuckDB's parser turns a word into a call of one of the functions, and a macro holds such a call.
  enum class Form : std::uint8_t { kFunction, kWord, kBoth, kMacro };

  const char* name;
  Form form;
  /// As in `clock_type`.
  duckdb::LogicalTypeId type = duckdb::LogicalTypeId::INVALID;

  bool is_function() const { return form == Form::kFunction || form == Form::kBoth; }
  bool is_word() const { return form == Form::kWord || form == Form::kBoth; }
};

/// The local ones and `age` pass for consistent in DuckDB. Only `age` with one argument reads the clock.
constexpr auto kClockNames = [] {
  using enum ClockName::Form;
  using Type = duckdb::LogicalTypeId;
  return std::to_array<ClockName>({{"now", kFunction, Type::TIMESTAMP_TZ},
                                   {"get_current_timestamp", kFunction, Type::TIMESTAMP_TZ},
                                   {"transaction_timestamp", kFunction, Type::TIMESTAMP_TZ},
                                   {"get_current_time", kFunction, Type::TIME_TZ},
                                   {"current_date", kBoth, Type::DATE},
                                   {"today", kFunction, Type::DATE},
                                   {"current_localtime", kFunction, Type::TIME},
                                   {"current_localtimestamp", kFunction, Type::TIMESTAMP},
                                   {"age", kFunction},
                                   {"ago", kMacro},
                                   {"current_time", kWord},
                                   {"current_timestamp", kWord},
                                   {"localtime", kWord},
                                   {"localtimestamp", kWord}});
}();

const ClockName* find_clock_name(const duckdb::Identifier& name) {
  const auto* found =
      std::ranges::find_if(kClockNames, [&](const auto& known) { return name == known.name; });
  return found != kClockNames.end() ? found : nullptr;
}

thread_local ClockWatch* active_watch = nullptr;

}  // namespace

bool reads_clock(const duckdb::Identifier& name, std::size_t arguments) {
  const ClockName* known = arguments <= 1 ? find_clock_name(name) : nullptr;
  return known != nullptr && known->is_function();
}

std::optional<duckdb::LogicalType> clock_type(const duckdb::Identifier& name) {
  const ClockName* known = find_clock_name(name);
  if (known == nullptr || known->type == duckdb::LogicalTypeId::INVALID) return std::nullopt;
  return known->type;
}

bool names_the_clock(std::string_view sql) {
  std::string word;
  for (std::size_t i = 0; i <= sql.size(); ++i) {
    const auto c = static_cast<unsigned char>(i < sql.size() ? sql[i] : ' ');
    if (std::isalnum(c) != 0 || c == '_') {
      word += static_cast<char>(c);
    } else if (!word.empty()) {
      const ClockName* known = find_clock_name(duckdb::Identifier(std::exchange(word, {})));
      const std::size_t next = sql.find_first_not_of("\" \t\r\n", i);
      if (known != nullptr && (known->is_word() || (next < sql.size() && sql[next] == '('))) return true;
    }
  }
  return false;
}

void ClockWatch::install(duckdb::ClientContext& context) {
  for (const ClockName& known : kClockNames) {
    if (!known.is_function()) continue;
    const duckdb::QualifiedName path(duckdb::Identifier::SystemCatalog(), duckdb::Identifier::DefaultSchema(),
                                     known.name);
    for (auto& overload :
         duckdb::Catalog::GetEntry<duckdb::ScalarFunctionCatalogEntry>(context, path).functions.functions) {
      if (overload->HasBindExpressionCallback()) continue;
      auto watched = duckdb::make_shared_ptr<duckdb::ScalarFunction>(*overload);
      watched->SetBindExpressionCallback(on_bind);
      if (reads_clock(known.name, overload->GetSignature().GetParameterCount())) {
        watched->SetFunctionCallback([evaluate = overload->GetFunctionCallback()](auto&... arguments) {
          if (active_watch != nullptr) active_watch->has_read_ = true;
          evaluate(arguments...);
        });
      }
      overload = std::move(watched);
    }
  }
}

ClockWatch::ClockWatch(Calls calls) : calls_(calls) { active_watch = this; }

ClockWatch::~ClockWatch() { active_watch = nullptr; }

duckdb::unique_ptr<duckdb::Expression> ClockWatch::on_bind(duckdb::FunctionBindExpressionInput& input) {
  if (active_watch != nullptr && reads_clock(input.bound_function.GetName(), input.children.size())) {
    active_watch->seen_ = input.bound_function.GetName().GetIdentifierName();
    if (active_watch->calls_ == Calls::kUnfoldable) return unfoldable_call(input);
    if (active_watch->calls_ == Calls::kVolatile)
      input.bound_function.SetStability(duckdb::FunctionStability::VOLATILE);
  }
  return nullptr;
}

}  // namespace deltaic::sql
