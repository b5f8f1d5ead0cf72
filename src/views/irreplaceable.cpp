#include "views/irreplaceable.hpp"

#include "connectors/contract/input.hpp"
#include "connectors/contract/settings.hpp"
#include "deltaic/error.hpp"

namespace deltaic::views {
namespace {

using Reason = std::optional<std::string>;

Reason why_not_read_again(const store::Object& source, const std::function<bool()>& can_read_again) {
  const auto settings = connectors::SourceSettings::of(*source.definition);
  if (source.contents.position == store::Position{}) return std::nullopt;
  if (settings.format == connectors::InputFormat::kStore) {
    const bool has_outlived = source.contents.timeline.outlived != store::kNoTime;
    return has_outlived ? Reason("it holds rows that have expired from its original") : std::nullopt;
  }
  if (settings.mode != connectors::SourceSettings::Mode::kAppend) return std::nullopt;
  try {
    if (can_read_again && can_read_again()) return std::nullopt;
  } catch (const InputError& error) {
    return error.what();
  }
  return "not all that it has read is still there";
}

Reason why_not_computed_again(const store::Transaction& transaction, const store::Object& view) {
  const store::Kind& kind = view.definition->kind;
  const store::ObjectPtr passing = passing_input(transaction, view.definition->dependencies);
  if (passing && passing->contents.timeline.has_dropped_rows)
    return passing->name() + " did not keep its rows";
  if (kind.is<store::ContinuousTable>() || kind.enriched_input() != 0)
    return "each row was written once, from the inputs of its time";
  if (const auto* insert_only = kind.as<store::InsertOnlyView>();
      insert_only != nullptr && insert_only->on_conflict != store::OnConflict::kFail)
    return "it keeps rows that its query has taken back";
  for (const store::ObjectId id : view.definition->dependencies) {
    const store::ObjectPtr input = transaction.get(id);
    if (kind.is_append_only() && input->contents.timeline.latest_expired != store::kNoTime)
      return "it has outlived rows of " + input->name();
  }
  return std::nullopt;
}

}  // namespace

Reason why_irreplaceable(const store::Transaction& transaction, const store::Object& object,
                         const std::function<bool()>& can_read_again) {
  if (object.definition->is_source()) return why_not_read_again(object, can_read_again);
  if (object.category() == store::Category::kMaterializedView)
    return why_not_computed_again(transaction, object);
  return "only the store has them";
}

store::ObjectPtr passing_input(const store::Transaction& transaction,
                               std::span<const store::ObjectId> inputs) {
  store::ObjectPtr passing;
  for (const store::ObjectId id : inputs) {
    store::ObjectPtr input = transaction.get(id);
    if (input->contents.timeline.has_dropped_rows) return input;
    if (!input->kind().keeps_rows()) passing = std::move(input);
  }
  return passing;
}

bool can_be_rebuilt(const store::Transaction& transaction, const store::Object& view) {
  return !view.kind().is_append_only() && !passing_input(transaction, view.definition->dependencies);
}

std::string how_to_drop(const store::Object& object) {
  return "DROP " + duckdb::StringUtil::Upper(object.kind().name()) + " " + object.name() +
         " drops its rows on purpose";
}

}  // namespace deltaic::views
