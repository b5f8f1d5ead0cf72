/// Long calls let other Python threads run, and stop on Ctrl-C.
#pragma once

#include <csignal>

#include "bindings.hpp"

namespace deltaic::python {

/// While it lives, SIGINT interrupts `store`. Python runs its own handler only between bytecodes, so it
/// cannot do that. Does nothing off the main thread, or if the program has its own idea of Ctrl-C.
/// Make and destroy it with the GIL held.
class CtrlC {
 public:
  explicit CtrlC(Store& store);
  CtrlC(const CtrlC&) = delete;
  CtrlC& operator=(const CtrlC&) = delete;
  ~CtrlC();

 private:
  bool armed_ = false;
};

/// Calls `work` without the GIL, and raises `KeyboardInterrupt` if Ctrl-C stopped it.
template <class Work>
auto interruptible(Store& store, Work work) {
  try {
    const CtrlC ctrl_c(store);
    const nb::gil_scoped_release released;
    return work();
  } catch (const Error&) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    throw;
  }
}

}  // namespace deltaic::python
