#include "base/mapping_guard.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <map>
#include <mutex>

namespace deltaic {
namespace {

/// A signal handler may take this, since no thread reads a mapped file while it holds it.
class SpinLock {
 public:
  void lock() {
    while (is_held_.test_and_set(std::memory_order_acquire)) sched_yield();
  }
  void unlock() { is_held_.clear(std::memory_order_release); }

 private:
  std::atomic_flag is_held_;
};

struct Guards {
  SpinLock lock;
  std::map<const char*, MappingGuard*, std::greater<>> by_start;
  struct sigaction earlier{};
  std::size_t page_bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
};

Guards& guards();

void on_bus_error(int signal, siginfo_t* info, void* context) {
  if (const auto* address = static_cast<const char*>(info->si_addr); info->si_code > 0) {
    const std::scoped_lock lock(guards().lock);
    const auto found = guards().by_start.lower_bound(address);
    if (found != guards().by_start.end() && found->second->absorb(address)) return;
  }
  const struct sigaction& earlier = guards().earlier;
  if ((earlier.sa_flags & SA_SIGINFO) != 0) return earlier.sa_sigaction(signal, info, context);
  if (earlier.sa_handler != SIG_DFL && earlier.sa_handler != SIG_IGN) return earlier.sa_handler(signal);
  sigaction(signal, &earlier, nullptr);
  raise(signal);
}

/// Never destroyed, as stores may be open while the process exits.
Guards& guards() {
  static Guards* const all = [] {
    auto* made = new Guards;
    struct sigaction action{};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGBUS, &action, &made->earlier);
    const auto unlock = [] { guards().lock.unlock(); };
    pthread_atfork([] { guards().lock.lock(); }, unlock, unlock);
    return made;
  }();
  return *all;
}

}  // namespace

MappingGuard::MappingGuard(void* start, std::size_t size, std::atomic<bool>& has_failed)
    : start_(static_cast<char*>(start)), size_(size), has_failed_(has_failed) {
  const std::scoped_lock lock(guards().lock);
  guards().by_start[start_] = this;
}

MappingGuard::~MappingGuard() {
  const std::scoped_lock lock(guards().lock);
  guards().by_start.erase(start_);
}

bool MappingGuard::absorb(const char* address) {
  const auto offset = static_cast<std::size_t>(address - start_);
  if (offset >= size_) return false;
  has_failed_ = true;
  const std::size_t page = offset - offset % guards().page_bytes;
  return mmap(start_ + page, size_ - page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) !=
         MAP_FAILED;
}

}  // namespace deltaic
