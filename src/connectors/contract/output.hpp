#pragma once

#include "connectors/contract/settings.hpp"
#include "connectors/contract/surroundings.hpp"
#include "deltaic/error.hpp"

namespace deltaic::connectors {

/// A delivery may or may not have arrived. Opening the output again finds out.
class UncertainDelivery : public InputError {
 public:
  using InputError::InputError;
};

/// Runs a part of a delivery, which an outage makes uncertain.
template <class Work>
auto uncertainly(const Work& work) try {
  return work();
} catch (const Unreachable& outage) {
  throw UncertainDelivery(outage.what());
}

/// Whoever read the pipe has gone.
class OutputClosed : public InputError {
 public:
  using InputError::InputError;
};

/// An output that `keeps_a_table` cannot go on from what it has, but can take a whole delivery.
class NeedsAllRows : public InputError {
 public:
  NeedsAllRows(const std::string& why, bool has_no_rows) : InputError(why), is_empty(has_no_rows) {}

  bool is_empty;
};

/// Where a sink's rows go, in deliveries that each arrive whole or not at all:
///
///   begin -> the caller commits that bookmark -> write ... -> finish -> the caller commits that one
///
/// So after a crash at any point, the stored bookmark tells the output what to look for. After a failure it
/// must be opened again.
class Output {
 public:
  virtual ~Output() = default;

  /// If the delivery that was begun with the bookmark of `open_output` had arrived: the bookmark after it.
  virtual std::optional<std::string> has_arrived() const { return std::nullopt; }

  /// Whether a delivery that was begun, and is not known to have arrived, must come again with the same rows.
  virtual bool repeats_deliveries() const { return false; }

  /// For when there is nothing to deliver. It throws `NeedsAllRows` if its table has lost its rows meanwhile.
  virtual void check_rows() {}

  struct Columns {
    std::vector<std::string> names;
    Types types;
    /// Numbers some of them.
    std::vector<std::size_t> key;
    /// Those on which the input's rows are unique now, if that is known.
    std::vector<std::size_t> unique;
    /// The delivery has all the rows, in place of any that were written.
    bool is_whole = false;
    /// It is the one that was last begun.
    bool is_repeated = false;
  };
  /// There is no bookmark if the output cannot tell what arrived anyway.
  virtual std::optional<std::string> begin(const Columns& columns) = 0;
  /// With `deletes`, only the key's columns matter.
  virtual void write(duckdb::DataChunk& rows, bool deletes) = 0;
  virtual std::string finish() = 0;
};

}  // namespace deltaic::connectors
