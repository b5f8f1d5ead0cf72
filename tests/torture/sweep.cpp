#include "sweep.hpp"

#include <algorithm>

namespace deltaic::torture {
namespace {

using Call = SimulatedDisk::Call;

/// Changes nothing, but as a writer, which recovers first.
constexpr const char* kTakeOver = "DROP MATERIALIZED VIEW IF EXISTS absent";

/// Shows that the store still works.
const char* last_write(const Scenario& scenario) {
  return scenario.starts_empty ? "INSERT INTO shops VALUES (9, 9)"
                               : "DELETE FROM orders WHERE id = 7; REFRESH";
}

/// A refresh moves these one by one. All else changes as one.
bool is_refreshed(const std::string& name) {
  return name == "clicks" || name == "placed" || name == "revenue" || name == "minutes";
}

Digests written_part(Digests all) {
  std::erase_if(all, [](const auto& object) { return is_refreshed(object.first); });
  return all;
}

/// SQLite writes this through a mapping, and starts it afresh when nobody has it open.
Tree without_shared_memory(Tree tree) {
  std::erase_if(tree, [](const auto& file) { return file.first.ends_with("-shm"); });
  return tree;
}

std::string describe(const std::vector<Call>& log, std::size_t call) {
  constexpr std::array kNames{"create", "mkdir", "remove", "rename", "write", "truncate", "sync"};
  if (call >= log.size()) return "the end";
  return "call " + std::to_string(call) + " (" + kNames[static_cast<std::size_t>(log[call].kind)] + " " +
         log[call].path + ")";
}

}  // namespace

Sweep::Sweep(const Shop& shop, Scenario scenario, std::mt19937_64& random, const Faults& always)
    : shop_(shop), scenario_(std::move(scenario)), random_(random) {
  write_tree(shop.root(), scenario_.starts_empty ? Tree{{"out", std::nullopt}} : shop.files());
  shop.open().sql(scenario_.set_up);
  start_ = read_tree(shop.root());
  {
    Store store = shop.open();
    states_.push_back(state_of(store));
    for (const std::string& step : scenario_.steps) {
      store.sql(step);
      states_.push_back(state_of(store));
    }
    store.sql(last_write(scenario_));
    if (!scenario_.starts_empty) Shop::check_views(store);
    finished_ = state_of(store);
  }
  if (!scenario_.dies_at.empty()) start_ = start_after_death();

  clean_.disk = std::make_unique<SimulatedDisk>(shop.root(), start_, always);
  Store store = shop.open();
  run_steps(store, clean_);
  store.close();
  clean_.disk->stop();
  require(without_shared_memory(clean_.disk->after_power_cut(calls().size(), Luck::kAllKept, random_)) ==
              without_shared_memory(read_tree(shop.root())),
          "something changed a file without passing through the simulated disk");
}

Tree Sweep::start_after_death() {
  Run run{std::make_unique<SimulatedDisk>(shop_.root(), start_)};
  Store store = shop_.open();
  run_steps(store, run);
  store.close();
  const auto& log = run.disk->log();
  const auto last = std::find_if(log.rbegin(), log.rend(), [&](const Call& call) {
    return call.kind == Call::Kind::kSync && call.path.ends_with(scenario_.dies_at);
  });
  require(last != log.rend(), scenario_.dies_at + " is never synced");
  return run.disk->after_power_cut(log.rend() - last, Luck::kAllKept, random_);
}

void Sweep::run_steps(Store& store, Run& run) const {
  while (run.returns.size() < scenario_.steps.size()) {
    store.sql(scenario_.steps[run.returns.size()]);
    run.returns.push_back(run.disk->calls());
  }
}

std::size_t Sweep::check_state(Store& store, std::size_t returned) const {
  const State found = state_of(store);
  const State& before = states_[returned];
  const State& after = states_[std::min(returned + 1, scenario_.steps.size())];
  const bool has_moved = written_part(found.digests) != written_part(before.digests);
  require(!has_moved || written_part(found.digests) == written_part(after.digests),
          "the tables are neither as the last step left them nor as the next does");
  for (const auto& [name, rows] : before.digests) {
    require(!is_refreshed(name) || found.digests.at(name) == rows ||
                found.digests.at(name) == after.digests.at(name),
            name + " is of no version");
  }
  for (const auto& [file, lines] : before.delivered) {
    require(found.delivered.contains(file) && std::ranges::includes(found.delivered.at(file), lines),
            file + " has lost lines");
  }
  return returned + (has_moved ? 1 : 0);
}

void Sweep::finish(Store& store) const {
  store.sql(last_write(scenario_));
  store.sql("CALL verify()");
  const State found = state_of(store);
  require(found.digests == finished_.digests, "the store ends with other rows than without a fault");
  require(found.delivered == finished_.delivered, "a sink has lost or repeated lines");
}

void Sweep::check_cut(const Run& run, std::size_t calls, Luck luck) try {
  const Tree tree = run.disk->after_power_cut(calls, luck, random_);
  const auto returned =
      static_cast<std::size_t>(std::ranges::upper_bound(run.returns, calls) - run.returns.begin());
  std::size_t hash = returned;
  for (const auto& [path, bytes] : tree)
    hash = hash * 31 + std::hash<std::string>()(path) + std::hash<std::optional<std::string>>()(bytes);
  if (!checked_.insert(hash).second) return;
  write_tree(shop_.root(), tree);
  Store store = shop_.open();
  for (std::size_t step = check_state(store, returned); step < scenario_.steps.size(); ++step)
    store.sql(scenario_.steps[step]);
  finish(store);
} catch (const std::exception& error) {
  throw std::logic_error("power cut with luck " + std::to_string(static_cast<int>(luck)) + " before " +
                         describe(run.disk->log(), calls) + ": " + error.what());
}

void Sweep::fail(const Faults& faults, bool beside_reader) try {
  Run run{std::make_unique<SimulatedDisk>(shop_.root(), start_, faults)};
  std::optional<Store> reader;
  std::optional<Store> store;
  try {
    if (beside_reader) reader = shop_.open({.read_only = true});
    store = shop_.open();
    run_steps(*store, run);
    std::exchange(store, std::nullopt)->close();
  } catch (const Error& error) {
    require(std::string_view(error.what()).find(shop_.root().string()) != std::string_view::npos,
            std::string("the error names no file: ") + error.what());
  }
  // Once a full disk has room, the store that met it goes on.
  if (faults.kind != Faults::Kind::kFullDisk) store.reset();
  run.disk->heal();
  const std::size_t healed = run.disk->calls();
  if (!store) store = shop_.open();
  store->sql(kTakeOver);
  const std::size_t recovered = run.disk->calls();
  run.returns.resize(check_state(*store, run.returns.size()), recovered);
  run_steps(*store, run);
  const std::size_t end = run.disk->calls();
  finish(*store);
  store.reset();
  reader.reset();
  run.disk->stop();

  const std::size_t first = std::min(faults.at, end);
  const bool was_sync = first < end && run.disk->log()[first].kind == Call::Kind::kSync;
  if (was_sync) check_cut(run, end, Luck::kAllLost);
  if (was_sync || random_() % 4 == 0) check_cut(run, first + random_() % (end - first + 1), Luck::kMixed);
  for (std::size_t calls = healed; beside_reader && calls <= recovered; ++calls)
    check_cut(run, calls, Luck::kAllKept);
} catch (const std::exception& error) {
  throw std::logic_error("fault of kind " + std::to_string(static_cast<int>(faults.kind)) + " at " +
                         describe(calls(), faults.at) + ": " + error.what());
}

}  // namespace deltaic::torture
