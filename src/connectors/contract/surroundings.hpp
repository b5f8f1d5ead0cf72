#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include <duckdb.hpp>

#include "deltaic/error.hpp"

namespace deltaic::connectors {

class Spool;

using Warn = std::function<void(const std::string&)>;

/// No answer, or one that broke off. Asking again later may help.
class Unreachable : public InputError {
 public:
  using InputError::InputError;
};

/// What the connectors of one open store share. It outlives them.
struct Surroundings {
  duckdb::ClientContext& context;
  Warn warn;
  /// Called while waiting. It throws if the user has asked to stop.
  std::function<void()> check_stop;
  /// The job goes on, so what is not there yet is waited for.
  bool is_following = false;
  /// Clients wait for the writer's turn, and the job's owner tries again whatever fails.
  bool holds_up_others = false;
  /// No more input will come, so whatever is half written is a mistake.
  bool is_final = false;
  /// An output that worked a moment ago is being opened again, so silence is an outage and no mistake.
  bool is_recovering = false;
  /// The run is a rehearsal, which must create and change nothing outside the store.
  bool is_trial = false;
  /// The store ends with this process, so nothing that is made for it may last longer.
  bool is_temporary = false;
  /// By path. A pipe can be read only once, so its copy must outlast any one reader.
  std::map<std::string, std::shared_ptr<Spool>> spools;

  /// Call before waiting for a system that is away. If that `holds_up_others`, it throws instead.
  void note_outage(const std::string& cause) const {
    if (holds_up_others) throw InputError(cause);
    warn(cause + "; waiting for it");
  }
};

}  // namespace deltaic::connectors
