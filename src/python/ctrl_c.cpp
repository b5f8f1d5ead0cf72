#include "ctrl_c.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <mutex>
#include <thread>

namespace deltaic::python {
namespace {

/// A signal handler may take no lock, so it wakes this thread, which interrupts the store.
struct Watcher {
  pid_t process = getpid();
  std::array<int, 2> pipe{-1, -1};
  std::mutex mutex;
  Store* store = nullptr;
  std::atomic<bool> signalled = false;
  struct sigaction python_handler{};

  Watcher() {
    if (::pipe(pipe.data()) != 0) return;
    for (const int end : pipe) fcntl(end, F_SETFD, FD_CLOEXEC);
    std::thread([this] { run(); }).detach();
  }

  void run() {
    for (char byte = 0; read(pipe[0], &byte, 1) > 0 || errno == EINTR;) {
      // Again and again, since the call may not have begun yet.
      while (interrupt()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }

  bool interrupt() {
    const std::scoped_lock lock(mutex);
    if (store == nullptr || !signalled) return false;
    store->interrupt(true);
    return true;
  }
};

/// Never destroyed, as its thread never ends. A forked child makes its own.
Watcher* watcher = nullptr;

void on_sigint(int signal, siginfo_t* info, void* context) {
  const int saved = errno;
  if ((watcher->python_handler.sa_flags & SA_SIGINFO) != 0) {
    watcher->python_handler.sa_sigaction(signal, info, context);
  } else {
    watcher->python_handler.sa_handler(signal);
  }
  watcher->signalled = true;
  [[maybe_unused]] const auto written = write(watcher->pipe[1], "", 1);
  errno = saved;
}

bool sigint_raises_here() {
  static const nb::handle kSignal = nb::module_::import_("_signal").release();
  static const nb::handle kThreading = nb::module_::import_("threading").release();
  return nb::cast<std::uint64_t>(kThreading.attr("main_thread")().attr("ident")) ==
             PyThread_get_thread_ident() &&
         kSignal.attr("getsignal")(SIGINT).is(kSignal.attr("default_int_handler"));
}

}  // namespace

CtrlC::CtrlC(Store& store) {
  if (!sigint_raises_here()) return;
  if (watcher == nullptr || watcher->process != getpid()) watcher = new Watcher;
  const std::scoped_lock lock(watcher->mutex);
  if (watcher->store != nullptr) return;

  struct sigaction handler{};
  sigaction(SIGINT, nullptr, &handler);
  if (handler.sa_handler == SIG_DFL || handler.sa_handler == SIG_IGN) return;
  watcher->python_handler = handler;
  watcher->store = &store;
  watcher->signalled = false;
  handler.sa_sigaction = on_sigint;
  handler.sa_flags |= SA_SIGINFO | SA_RESTART;
  sigaction(SIGINT, &handler, nullptr);
  armed_ = true;
}

CtrlC::~CtrlC() {
  if (!armed_) return;
  sigaction(SIGINT, &watcher->python_handler, nullptr);
  const std::scoped_lock lock(watcher->mutex);
  watcher->store = nullptr;
}

}  // namespace deltaic::python
