#include "store/catalog/kind.hpp"

#include <array>
#include <chrono>

namespace deltaic::store {
namespace {

/// What `pick` finds in the kind at hand, or null if it does not apply to that.
template <class Part, class Pick>
Part* part_of(const Kind& kind, Pick pick) {
  return std::visit(
      [&](const auto& own) -> Part* {
        if constexpr (std::is_invocable_v<Pick, decltype(own)>) return const_cast<Part*>(pick(own));
        return nullptr;
      },
      kind);
}

template <class Part>
const Part& or_defaults(const Part* part) {
  static const Part kDefaults;
  return part != nullptr ? *part : kDefaults;
}

constexpr auto kTimingOf = [](const auto& kind) -> decltype(&kind.timing) { return &kind.timing; };
constexpr auto kHistoryOf = [](const auto& kind) -> decltype(&kind.history) { return &kind.history; };
constexpr auto kRefreshingOf = [](const auto& kind) -> decltype(&kind.refreshing) {
  return &kind.refreshing;
};
constexpr auto kConnectorOf = [](const auto& kind) -> decltype(&kind.connector) { return &kind.connector; };

}  // namespace

Time wall_clock() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::microseconds>(now).count();
}

const char* to_string(Category category) {
  constexpr std::array kNames{"table", "materialized view", "view", "macro", "type", "schema", "note",
                              "sink",  "sequence",          "run"};
  return kNames.at(static_cast<std::size_t>(category));
}

Category Kind::category() const {
  if (is<Table>() || is<Source>()) return Category::kTable;
  return std::visit(
      []<class T>(const T&) {
        if constexpr (requires { T::kCategory; }) return T::kCategory;
        return std::is_same_v<T, Sink> ? Category::kSink : Category::kMaterializedView;
      },
      *this);
}

const char* Kind::name() const {
  if (is<Source>()) return "source";
  if (is_test()) return "test";
  return is<ContinuousTable>() ? "continuous table" : to_string(category());
}

bool Kind::is_append_only() const {
  if (const auto* table = as<Table>()) return table->append_only;
  if (const auto* source = as<Source>()) return source->append_only;
  return is<InsertOnlyView>() || is<ContinuousTable>() || is<Sink>();
}

bool Kind::keeps_rows() const {
  if (const auto* source = as<Source>()) return source->keeps_rows;
  return !is<ContinuousTable>() || as<ContinuousTable>()->keeps_rows;
}

ObjectId Kind::enriched_input() const {
  return is<InsertOnlyView>() ? as<InsertOnlyView>()->enriched_input : 0;
}

Severity Kind::severity() const { return is<View>() ? as<View>()->severity : Severity::kNone; }

const Timing& Kind::timing() const { return or_defaults(part_of<Timing>(*this, kTimingOf)); }

const History& Kind::history() const { return or_defaults(part_of<History>(*this, kHistoryOf)); }

const Refreshing& Kind::refreshing() const {
  static const Refreshing kNeverRebuilt{.p = 1};
  return is<ContinuousTable>() ? kNeverRebuilt : or_defaults(part_of<Refreshing>(*this, kRefreshingOf));
}

const Connector* Kind::connector() const { return part_of<Connector>(*this, kConnectorOf); }

Connector* Kind::connector() { return part_of<Connector>(*this, kConnectorOf); }

Timing* Kind::own_timing() { return part_of<Timing>(*this, kTimingOf); }

History* Kind::own_history() { return part_of<History>(*this, kHistoryOf); }

Refreshing* Kind::own_refreshing() { return part_of<Refreshing>(*this, kRefreshingOf); }

}  // namespace deltaic::store
