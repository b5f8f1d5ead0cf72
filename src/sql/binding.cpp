#include "sql/binding.hpp"

#include <duckdb/main/client_context_state.hpp>

namespace deltaic::sql {
namespace {

constexpr const char* kStateName = "deltaic_binding_scope";

struct ScopeState final : duckdb::ClientContextState {
  BindingScope* scope = nullptr;
};

BindingScope*& current_scope(duckdb::ClientContext& context) {
  return context.registered_state->GetOrCreate<ScopeState>(kStateName)->scope;
}

}  // namespace

BindingScope::BindingScope(duckdb::ClientContext& context,
                           std::map<store::ObjectId, std::size_t> column_limits)
    : context_(context),
      outer_(std::exchange(current_scope(context), this)),
      column_limits_(std::move(column_limits)) {}

BindingScope::~BindingScope() { current_scope(context_) = outer_; }

void BindingScope::note(store::ObjectId object) {
  objects_.insert(object);
  if (outer_ != nullptr) outer_->note(object);
}

void BindingScope::note(const UserFunctionPtr& function) {
  functions_.emplace(duckdb::StringUtil::Lower(function->name), function);
  if (outer_ != nullptr) outer_->note(function);
}

BindingScope* BindingScope::of(duckdb::ClientContext& context) { return current_scope(context); }

std::optional<std::size_t> BindingScope::column_limit(const store::Object& object) const {
  const auto found = column_limits_.find(object.id);
  if (found == column_limits_.end()) return std::nullopt;
  const std::vector<std::size_t>& ids = object.contents.layout().ids;
  return std::ranges::lower_bound(ids, found->second) - ids.begin();
}

}  // namespace deltaic::sql
