#include "server/survey.hpp"

#include "sql/definitions.hpp"
#include "sql/rejects.hpp"
#include "store/catalog/storage.hpp"
#include "store/upkeep/index_merger.hpp"
#include "streams/sources/source_state.hpp"

namespace deltaic::server {
namespace {

class Surveyor {
 public:
  explicit Surveyor(const store::Transaction& transaction)
      : transaction_(transaction), refreshes_(transaction.storage().catalog()) {}

  /// Returns its place, unless it is not shown.
  std::optional<std::size_t> visit(const store::ObjectPtr& object) {
    if (!sql::is_listed(*object)) return std::nullopt;
    if (const auto known = places_.find(object->id); known != places_.end()) return known->second;
    ObjectStatus status{.object = object,
                        .is_stale = transaction_.is_stale(*object),
                        .rejects = sql::find_rejects_table(transaction_, object->id),
                        .refreshes = refreshes_.of(*object)};
    for (const store::ObjectId input : object->definition->dependencies) {
      if (const auto place = visit(transaction_.get(input))) status.inputs.push_back(*place);
    }
    for (const store::InputCursor& cursor : object->progress.cursors) {
      if (const store::ObjectPtr input = transaction_.find(cursor.input))
        status.lag_rows += input->contents.position.changed_rows - cursor.position.changed_rows;
    }
    if (object->definition->is_source()) {
      const streams::SourceState state = streams::SourceState::of(*object);
      std::tie(status.lag_bytes, status.lag_messages) = std::tie(state.lag_bytes, state.lag_messages);
    }
    status.state_bytes = store::Footprint(*object).state;
    objects.push_back(std::move(status));
    return places_[object->id] = objects.size() - 1;
  }

  std::vector<ObjectStatus> objects;

 private:
  const store::Transaction& transaction_;
  store::RefreshLog refreshes_;
  std::map<store::ObjectId, std::size_t> places_;
};

}  // namespace

std::optional<store::Time> ObjectStatus::watermark() const {
  const store::Time time = object->contents.timeline.watermark;
  return time == store::kNoTime ? std::nullopt : std::optional(time);
}

std::vector<ObjectStatus> survey(const store::Transaction& transaction) {
  Surveyor surveyor(transaction);
  for (const auto& [id, object] : transaction.objects()) surveyor.visit(object);
  return std::move(surveyor.objects);
}

}  // namespace deltaic::server
