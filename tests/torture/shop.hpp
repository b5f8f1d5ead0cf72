// The store that the sweep and the damage test work on, and what all the tests here share.
#pragma once

#include <map>
#include <string>

#include <deltaic/deltaic.hpp>

#include "simulated_disk.hpp"

namespace deltaic::torture {

/// The environment variable `TORTURE_<name>`, which sets how long a test is.
std::uint64_t knob(const std::string& name, std::uint64_t short_form);
/// Seeded with the knob `SEED`, which it prints.
std::mt19937_64 seeded_random();

/// Throws a `std::logic_error`, which no handler of the library's errors takes.
void require(bool holds, const std::string& otherwise);
std::int64_t number(Store& store, const std::string& query);

/// A private folder, removed with this object.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(folder); }

  std::filesystem::path folder;
};

/// A count and a hash of the rows of each table and view.
using Digests = std::map<std::string, std::string>;
std::string digest(Store& store, const std::string& relation);
Digests digests(Store& store);

/// Tables, a source, views, a continuous table and sinks. Its orders are few but wide, so that rows, indexes
/// and history are in files as well as in the catalog.
class Shop {
 public:
  Shop();

  /// The store and the sinks' files are below this.
  std::filesystem::path root() const { return scratch_.folder / "disk"; }
  Store open(const OpenOptions& options = {}) const { return Store::open(root() / kStore, options); }
  static constexpr const char* kStore = "stores/shop";

  /// A closed store, whose source and sinks have work left.
  const Tree& files() const { return files_; }
  /// The lines of each sink's file, sorted.
  std::map<std::string, std::vector<std::string>> delivered() const;

  static std::string add_orders(int first, int count);
  /// Compares each view with DuckDB's answer to its query.
  static void check_views(Store& store);

 private:
  void add_clicks(int first, int count) const;

  Scratch scratch_;
  Tree files_;
};

}  // namespace deltaic::torture
