#include "projects/varying_calls.hpp"

#include <duckdb/main/client_context_state.hpp>

#include "plan/volatility.hpp"

namespace deltaic::projects {
namespace {

constexpr const char* kVaryingCallsKey = "deltaic_varying_calls";
/// These need no parentheses.
constexpr std::array kClockWords{"current_date", "current_time", "current_timestamp", "localtime",
                                 "localtimestamp"};
constexpr std::array kClockCalls{"now",
                                 "today",
                                 "age",
                                 "ago",
                                 "transaction_timestamp",
                                 "get_current_time",
                                 "get_current_timestamp",
                                 "current_localtime",
                                 "current_localtimestamp"};

bool has_varying_call(duckdb::LogicalOperator& node) {
  return plan::volatile_function_in(node) ||
         std::ranges::any_of(node.children, [](const auto& child) { return has_varying_call(*child); });
}

}  // namespace

bool names_the_clock(std::string_view sql) {
  std::string word;
  for (std::size_t i = 0; i <= sql.size(); ++i) {
    const auto c = static_cast<unsigned char>(i < sql.size() ? sql[i] : ' ');
    if (std::isalnum(c) != 0 || c == '_') {
      word += static_cast<char>(std::tolower(c));
    } else if (!word.empty()) {
      const std::size_t next = sql.find_first_not_of("\" \t\r\n", i);
      const bool is_called = next < sql.size() && sql[next] == '(';
      if (std::ranges::count(kClockWords, word) > 0 ||
          (is_called && std::ranges::count(kClockCalls, word) > 0))
        return true;
      word.clear();
    }
  }
  return false;
}

struct VaryingCalls::Seen final : duckdb::ClientContextState {
  void QueryBegin(duckdb::ClientContext& context) override {
    any = any || names_the_clock(context.GetCurrentQuery());
  }

  bool any = false;
};

VaryingCalls::VaryingCalls(sql::Session& session)
    : seen_(session.context().registered_state->GetOrCreate<Seen>(kVaryingCallsKey)),
      watching_(session, [this](duckdb::LogicalOperator& root) { seen_->any |= has_varying_call(root); }) {
  seen_->any = false;
}

bool VaryingCalls::any() const { return seen_->any; }

}  // namespace deltaic::projects
