#pragma once

#include <set>

#include "shop.hpp"

namespace deltaic::torture {

struct Scenario {
  std::string name;
  /// Each changes the tables in one commit, or not at all.
  std::vector<std::string> steps;
  /// Run on the shop beforehand.
  std::string set_up;
  /// If set, it starts from what the steps leave when their process dies at the last sync of this path.
  std::string dies_at;
  bool starts_empty = false;
};

/// Runs a scenario against faults. Whatever breaks the promise is thrown.
class Sweep {
 public:
  Sweep(const Shop& shop, Scenario scenario, std::mt19937_64& random, const Faults& always = {});

  /// Of the run without faults.
  const std::vector<SimulatedDisk::Call>& calls() const { return clean_.disk->log(); }
  /// In that run, after so many calls.
  void cut_power(std::size_t calls, Luck luck) { check_cut(clean_, calls, luck); }
  /// Runs the steps with these faults and then to their end without, and cuts the power somewhere after the
  /// fault. `beside_reader` keeps SQLite's shared memory alive throughout, and cuts all through the recovery.
  void fail(const Faults& faults, bool beside_reader = false);

  /// How many different disks a power cut has left.
  std::size_t cuts_checked() const { return checked_.size(); }

 private:
  struct Run {
    std::unique_ptr<SimulatedDisk> disk;
    /// For each step that returned, how many calls had been made.
    std::vector<std::size_t> returns;
  };
  struct State {
    Digests digests;
    std::map<std::string, std::vector<std::string>> delivered;
  };

  State state_of(Store& store) const { return {digests(store), shop_.delivered()}; }
  Tree start_after_death();
  void run_steps(Store& store, Run& run) const;
  /// Returns how many steps need not be run again.
  std::size_t check_state(Store& store, std::size_t returned) const;
  void finish(Store& store) const;
  void check_cut(const Run& run, std::size_t calls, Luck luck);

  const Shop& shop_;
  Scenario scenario_;
  std::mt19937_64& random_;
  Tree start_;
  /// Before each step, and after the last.
  std::vector<State> states_;
  State finished_;
  Run clean_;
  std::set<std::size_t> checked_;
};

}  // namespace deltaic::torture
