// The public face of chains. A method only notes its step; the files beside this one give steps their
// meaning.
#include "database/store_impl.hpp"
#include "frames/chains/dataset.hpp"
#include "frames/chains/function_step.hpp"
#include "frames/chains/pairing.hpp"
#include "frames/chains/sources.hpp"

namespace deltaic {

namespace chains = frames::chains;

struct Chain::State {
  using Relation = chains::Relation;
  using Inputs = std::span<const Relation* const>;
  using Make = std::function<Relation(chains::ChainRun&, Inputs)>;
  /// A step that several later ones read runs once.
  using Made = std::map<const State*, Relation>;

  static Chain after(const std::vector<Chain>& earlier, Make make, std::string function_column = {}) {
    State state{
        .store = earlier[0].state_->store, .make = std::move(make), .writes = !function_column.empty()};
    if (state.writes) state.function_columns.insert(std::move(function_column));
    for (const Chain& chain : earlier) {
      const State& input = *chain.state_;
      if (input.store != state.store) throw QueryError("chains of two stores cannot meet");
      state.inputs.push_back(chain.state_);
      state.writes = state.writes || input.writes;
      state.function_columns.insert(input.function_columns.begin(), input.function_columns.end());
    }
    return Chain(std::make_shared<State>(std::move(state)));
  }

  /// A step of one of the functions in relation.hpp, or in pairing.hpp.
  template <class Step, class... Arguments>
  static Chain unary(const Chain& input, Step step, const Arguments&... arguments) {
    return after({input}, [=](chains::ChainRun& run, Inputs in) {
      return step(run.connection(), *in[0], arguments...);
    });
  }
  template <class Step, class... Arguments>
  static Chain binary(const Chain& left, const Chain& right, Step step, const Arguments&... arguments) {
    return after({left, right}, [=](chains::ChainRun& run, Inputs in) {
      return step(run.connection(), *in[0], *in[1], arguments...);
    });
  }

  static Chain calling(const Chain& input, const chains::FunctionStep& step) {
    if (step.column.empty() || !step.function.run)
      throw QueryError("a function needs a column's name, and code to run");
    return after(
        {input}, [=](chains::ChainRun& run, Inputs in) { return apply_function(run, *in[0], step); },
        step.column);
  }

  const Relation& evaluate(chains::ChainRun& run, Made& made) const {
    if (const auto found = made.find(this); found != made.end()) return found->second;
    std::vector<const Relation*> relations;
    for (const auto& input : inputs) relations.push_back(&input->evaluate(run, made));
    return made.emplace(this, make(run, relations)).first->second;
  }

  void read_sources(chains::ChainRun& run, Made& made, std::set<const State*>& seen) const {
    if (!seen.insert(this).second) return;
    if (inputs.empty()) evaluate(run, made);
    for (const auto& input : inputs) input->read_sources(run, made, seen);
  }

  chains::Recipe recipe() const {
    const auto run_all = [this](chains::ChainRun& run) {
      Made made;
      std::set<const State*> seen;
      // A function forgets the results of the records that it is not given, so any refusal comes first.
      read_sources(run, made, seen);
      if (!run.deleted.empty()) {
        run.connection().read(
            [&](const store::Transaction& transaction) { check_kept_records(run, transaction); });
      }
      return Relation(evaluate(run, made));
    };
    return {run_all, function_columns, writes};
  }

  Store::Impl* store;
  Make make;
  bool writes = false;
  std::vector<std::shared_ptr<const State>> inputs;
  duckdb::case_insensitive_set_t function_columns;
};

Chain Store::read_storage(const std::string& uri, const ReadOptions& options) {
  chains::check_storage(options);
  const auto read = [address = chains::Address::parse(uri), options](chains::ChainRun& run,
                                                                     Chain::State::Inputs) {
    return chains::read_storage(run, address, options);
  };
  return Chain(std::make_shared<Chain::State>(Chain::State{impl_.get(), read, true}));
}

Chain Store::read_dataset(const std::string& name, std::optional<std::uint64_t> version,
                          const ReadOptions& options) {
  const chains::DatasetName dataset{sql::parse_name(name), version};
  impl_->call([&](database::Connection& connection) { check_dataset(connection, dataset, options); });
  const auto read = [dataset, options](chains::ChainRun& run, Chain::State::Inputs) {
    return chains::read_dataset(run, dataset, options);
  };
  return Chain(std::make_shared<Chain::State>(Chain::State{impl_.get(), read, options.keep_deleted}));
}

void Store::delete_dataset(const std::string& name) {
  impl_->call(
      [&](database::Connection& connection) { chains::delete_dataset(connection, sql::parse_name(name)); });
}

Chain Chain::map(const std::string& column, Function function) const {
  return State::calling(*this, {chains::FunctionStep::Kind::kMap, column, std::move(function)});
}

Chain Chain::gen(const std::string& column, Function function) const {
  return State::calling(*this, {chains::FunctionStep::Kind::kGen, column, std::move(function)});
}

Chain Chain::agg(const std::string& column, Function function, const std::vector<std::string>& by) const {
  return State::calling(*this, {chains::FunctionStep::Kind::kAgg, column, std::move(function), by});
}

Chain Chain::filter(const std::string& predicate) const {
  return State::unary(*this, chains::filter, predicate);
}

Chain Chain::mutate(const std::string& column, const std::string& expression) const {
  return State::unary(*this, chains::mutate, column, expression);
}

Chain Chain::select(const std::vector<std::string>& fields) const {
  return State::unary(*this, chains::select, fields);
}

Chain Chain::distinct(const std::vector<std::string>& fields) const {
  return State::unary(*this, chains::distinct, fields);
}

Chain Chain::limit(std::uint64_t count) const { return State::unary(*this, chains::limit, count); }

Chain Chain::group_by(const std::vector<std::string>& by, const Named<std::string>& metrics) const {
  return State::unary(*this, chains::group_by, by, metrics);
}

Chain Chain::merge(const Chain& right, const Match& on, JoinKind how) const {
  return State::binary(*this, right, chains::merge, on, how);
}

Chain Chain::union_all(const Chain& other) const { return State::binary(*this, other, chains::union_all); }

Chain Chain::subtract(const Chain& other, const Match& on) const {
  return State::binary(*this, other, chains::subtract, on);
}

Chain Chain::diff(const Chain& older, const DiffOptions& options) const {
  return State::binary(*this, older, chains::diff, options);
}

std::uint64_t Chain::save(const std::string& name, const RunOptions& options) const {
  return state_->store->call([&](database::Connection& connection) {
    return save_dataset(connection, state_->recipe(), sql::parse_name(name), options);
  });
}

Result Chain::fetch(const RunOptions& options) const {
  return state_->store->call([&](database::Connection& connection) {
    return read_once(connection, state_->recipe(), false, options);
  });
}

std::uint64_t Chain::count(const RunOptions& options) const {
  return state_->store->call([&](database::Connection& connection) {
    return std::get<std::int64_t>(read_once(connection, state_->recipe(), true, options).fetchall()[0][0]);
  });
}

}  // namespace deltaic
