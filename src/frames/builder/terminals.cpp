/// The methods that end a chain.
#include "database/script.hpp"
#include "frames/builder/builder_state.hpp"

namespace deltaic {
namespace {

using frames::ScopeColumn;

std::vector<ScopeColumn> key_among(const std::vector<ScopeColumn>& columns,
                                   const std::vector<std::string>& names) {
  std::vector<ScopeColumn> key;
  for (const auto& name : names) {
    const auto found =
        std::ranges::find_if(columns, [&](const auto& column) { return column.is_named(name); });
    if (found == columns.end()) throw QueryError("there is no output column " + name + " for pk");
    key.push_back(*found);
  }
  return key;
}

/// Stored rows can only gain columns at the end, wherever a source's new column falls in the chain's output.
void keep_stored_order(std::vector<ScopeColumn>& columns, const store::Definition& stored) {
  std::ranges::stable_sort(columns, {}, [&](const ScopeColumn& column) {
    return stored.find_column(column.name).value_or(SIZE_MAX);
  });
}

store::OnConflict on_conflict(const OutputOptions& options) {
  if (options.fail_on_conflict) return store::OnConflict::kFail;
  return options.log_drops ? store::OnConflict::kReject : store::OnConflict::kIgnore;
}

}  // namespace

bool Builder::State::is_spine_key(const std::vector<ScopeColumn>& columns) const {
  const auto is_spine = [&](const Source& source) { return source.object->id == spine->id; };
  if (!spine || hides_sources || columns.empty() || std::ranges::count_if(sources, is_spine) > 1)
    return false;
  std::vector<std::size_t> key;
  for (const auto& column : columns) {
    const auto name = frame.first_source_column(column);
    key.push_back(name ? spine->definition->find_column(*name).value_or(SIZE_MAX) : SIZE_MAX);
  }
  return std::ranges::is_permutation(key, spine->definition->primary_key);
}

std::string Builder::to_sql() const { return state_->frame.to_sql(); }

Named<std::string> Builder::schema() const {
  const auto shape = state_->describe(to_sql());
  Named<std::string> columns;
  for (std::size_t i = 0; i < shape.names.size(); ++i)
    columns.emplace_back(shape.names[i], shape.types[i].ToString());
  return columns;
}

std::uint64_t Builder::count() const {
  return state_->store->call([&](database::Connection& connection) {
    return std::get<std::int64_t>(
        database::run_script(connection, state_->frame.selecting("count(*)"), {}).fetchall()[0][0]);
  });
}

Builder Builder::merge(const std::string& name, const OutputOptions& options) const {
  return output(name, options, false);
}

Builder Builder::append(const std::string& name, const OutputOptions& options) const {
  return output(name, options, true);
}

Builder Builder::output(const std::string& name, const OutputOptions& options, bool insert_only) const {
  const auto& state = *state_;
  if (options.pk.empty() && !state.key && !insert_only) {
    throw QueryError("merge needs pk, the columns that tell the rows of " + name + " apart");
  }
  auto columns = state.frame.scope().output();
  const auto key = key_among(columns, options.pk.empty() ? state.key.value_or(options.pk) : options.pk);

  frames::Output output{.name = sql::parse_name(name), .retention = options.retention};
  for (const auto& column : key) output.key.push_back(column.name);
  if (insert_only) {
    store::InsertOnlyView view{{.p = 1, .ivm = options.ivm}, on_conflict(options)};
    if (view.on_conflict == store::OnConflict::kIgnore && options.ivm && state.is_spine_key(key))
      view.enriched_input = state.spine->id;
    output.kind = view;
  } else {
    store::View view{{.p = state.p, .ivm = options.ivm}};
    for (const auto& source : state.sources) {
      if (source.p != state.p)
        view.refreshing.input_p[source.object->id] = source.p.value_or(store::Refreshing::kUsualP);
    }
    output.kind = view;
  }
  return state.store->call([&](database::Connection& connection) {
    if (const auto stored = insert_only ? frames::find_object(connection, output.name) : nullptr) {
      keep_stored_order(columns, *stored->definition);
    }
    output.query = state.frame.selecting(frames::select_list(columns));
    const bool changed = frames::write_output(connection, output);
    auto written = State::over(*state.store, name, state.p);
    written.changed = changed;
    return Builder(std::move(written));
  });
}

bool Builder::was_changed() const {
  if (!state_->changed) throw QueryError("was_changed() is for the builder that merge or append returns");
  return *state_->changed;
}

}  // namespace deltaic
