#include "views/chain_views.hpp"

namespace deltaic::views {
namespace {

struct RunningChains final : duckdb::ClientContextState {
  std::set<std::string> prefixes;
};

}  // namespace

bool is_dataset(const store::Transaction& transaction, const store::Object& object) {
  return std::ranges::any_of(object.definition->dependencies, [&](store::ObjectId id) {
    const store::ObjectPtr input = transaction.find(id);
    return input && is_under(*input, prefix_of(object.definition->name));
  });
}

std::set<std::string>& running_chains(duckdb::ClientContext& context) {
  return context.registered_state->GetOrCreate<RunningChains>("deltaic_chains")->prefixes;
}

std::string prefix_of(const store::Name& dataset) {
  const std::string name = duckdb::StringUtil::Replace(dataset.to_string(), "%", "%25");
  return duckdb::StringUtil::Lower(duckdb::StringUtil::Replace(name, ":", "%3a")) + ':';
}

bool is_under(const store::Object& object, std::string_view prefix) {
  return object.definition->name.schema == kChainSchema && object.definition->name.name.starts_with(prefix);
}

bool waits_for_save(duckdb::ClientContext& context, const store::Transaction& transaction,
                    const store::Object& view) {
  const store::Name& name = view.definition->name;
  if (name.schema == kChainSchema)
    return !running_chains(context).contains(name.name.substr(0, name.name.find(':') + 1));
  const auto is_ours = [&](store::ObjectId id) {
    const store::ObjectPtr input = transaction.find(id);
    return input && is_under(*input, "");
  };
  return std::ranges::any_of(view.definition->dependencies, is_ours) &&
         !running_chains(context).contains(prefix_of(name));
}

}  // namespace deltaic::views
