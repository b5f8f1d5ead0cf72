#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

namespace deltaic {

/// Numbers the threads of one `parallel_for` from zero. The calling thread is worker zero.
using Worker = unsigned;

/// Below this many rows, starting a thread costs more than it saves.
inline constexpr std::size_t kRowsWorthAThread = 4096;

/// The cores that this process may use.
unsigned worker_count();

/// Calls `task` for each number below `tasks`, starting them in order, on all cores if `spread` and else on
/// this thread alone. The first exception stops the rest and is thrown here. Do not nest calls whose tasks
/// share a `PerWorker`.
void parallel_for(std::size_t tasks, bool spread, const std::function<void(Worker, std::size_t)>& task);

/// One value for each worker, made when that worker first asks.
template <class T>
class PerWorker {
 public:
  template <class... Arguments>
  T& get(Worker worker, Arguments&&... arguments) {
    auto& slot = slots_[worker];
    if (!slot) slot = std::make_unique<T>(std::forward<Arguments>(arguments)...);
    return *slot;
  }

  /// Visits the values made so far, with their workers. No worker may be running.
  template <class Visit>
  void for_each(Visit visit) {
    for (Worker worker = 0; worker < slots_.size(); ++worker) {
      if (slots_[worker]) visit(worker, *slots_[worker]);
    }
  }

  void clear() {
    for (auto& slot : slots_) slot.reset();
  }

 private:
  std::vector<std::unique_ptr<T>> slots_{worker_count()};
};

}  // namespace deltaic
