#include "base/mapping_guard.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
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
  /// The handlers that ours has replaced, the latest last.
  std::array<struct sigaction, 16> earlier{};
  std::atomic<int> earlier_count{0};
  std::size_t page_bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
};

Guards& guards();

void on_bus_error(int signal, siginfo_t* info, void* /*context*/) {
  if (const auto* address = static_cast<const char*>(info->si_addr); info->si_code > 0) {
    const std::scoped_lock lock(guards().lock);
    const auto found = guards().by_start.lower_bound(address);
    if (found != guards().by_start.end() && found->second->absorb(address)) return;
  }
  // Each handler gets its turn once, so one that passes the signal back to us starts no circle.
  int count = guards().earlier_count;
  while (count > 0 && !guards().earlier_count.compare_exchange_weak(count, count - 1)) {
  }
  const struct sigaction by_default{};
  sigaction(signal, count > 0 ? &guards().earlier[count - 1] : &by_default, nullptr);
  // A fault comes again by itself.
  if (info->si_code <= 0) raise(signal);
}

/// Never destroyed, as stores may be open while the process exits.
Guards& guards() {
  static Guards* const all = [] {
    auto* made = new Guards;
    const auto unlock = [] { guards().lock.unlock(); };
    pthread_atfork([] { guards().lock.lock(); }, unlock, unlock);
    return made;
  }();
  return *all;
}

}  // namespace

MappingGuard::MappingGuard(void* start, std::size_t size, std::atomic<bool>& has_failed)
    : start_(static_cast<char*>(start)), size_(size), has_failed_(has_failed) {
  take_signal();
  const std::scoped_lock lock(guards().lock);
  guards().by_start[start_] = this;
}

void MappingGuard::take_signal() {
  struct sigaction found{};
  if (sigaction(SIGBUS, nullptr, &found) != 0 || found.sa_sigaction == on_bus_error) return;
  Guards& all = guards();
  const std::scoped_lock lock(all.lock);
  struct sigaction ours{};
  ours.sa_sigaction = on_bus_error;
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
  if (sigaction(SIGBUS, &ours, &found) != 0 || found.sa_sigaction == on_bus_error) return;
  int count = all.earlier_count;
  if (count == std::ssize(all.earlier) ||
      (count > 0 && all.earlier[count - 1].sa_handler == found.sa_handler))
    --count;
  all.earlier[count] = found;
  all.earlier_count = count + 1;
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
