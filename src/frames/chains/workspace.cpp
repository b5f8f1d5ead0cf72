#include "frames/chains/workspace.hpp"

#include <duckdb/main/client_context_state.hpp>

#include "base/hash.hpp"
#include "sql/definitions.hpp"
#include "views/chain_views.hpp"

namespace deltaic::frames::chains {
namespace {

constexpr std::uint64_t kVersionsRetained = 1000;

using views::is_under;
using views::kChainSchema;
using views::prefix_of;

}  // namespace

std::string short_hash(std::string_view text) { return duckdb::StringUtil::Format("%016x", hash64(text)); }

store::Name listing_name(const std::string& uri) { return {kChainSchema, ':' + uri + ':' + short_hash(uri)}; }

store::Definition own_table(store::Name name, std::vector<store::Column> columns) {
  return {store::Table{.history = {kVersionsRetained}}, std::move(name), std::move(columns)};
}

Workspace::Workspace(database::Connection& connection, store::Name dataset)
    : connection_(connection), dataset_(std::move(dataset)) {
  if (!views::running_chains(connection.context()).insert(prefix_of(dataset_)).second)
    throw ConflictError("the chain of " + dataset_.to_string() +
                        " is running; its own function cannot run it");
}

Workspace::~Workspace() { views::running_chains(connection_.context()).erase(prefix_of(dataset_)); }

store::Name Workspace::name(const std::string& part) const {
  return {kChainSchema, prefix_of(dataset_) + part};
}

std::vector<store::ObjectPtr> Workspace::find_all(const store::Transaction& transaction,
                                                  const std::string& start) const {
  const std::string prefix = name(start).name;
  std::vector<store::ObjectPtr> found;
  for (const auto& [id, object] : transaction.objects()) {
    if (is_under(*object, prefix)) found.push_back(object);
  }
  return found;
}

void Workspace::drop_unused(store::Transaction& transaction) const {
  const auto before = transaction.savepoint();
  const auto drop_unread = [&](const auto& is_candidate) {
    for (const auto& [id, object] : before->objects) {
      if (is_candidate(*object) && !used_.contains(id) && transaction.find(id) &&
          transaction.readers_of(id).empty())
        sql::drop_object(transaction, *object, false);
    }
  };
  const std::string prefix = prefix_of(dataset_);
  // The views go first, which frees the tables that they read.
  drop_unread([&](const store::Object& object) { return is_under(object, prefix); });
  drop_unread([&](const store::Object& object) { return is_under(object, prefix) || is_under(object, ":"); });
}

void drop_due_views(store::Transaction& transaction, store::ObjectId input) {
  for (const store::ObjectPtr& reader : transaction.readers_of(input)) {
    if (is_under(*reader, "")) sql::drop_object(transaction, *reader, false);
  }
}

}  // namespace deltaic::frames::chains
