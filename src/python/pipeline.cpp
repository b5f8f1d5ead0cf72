#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "ctrl_c.hpp"

namespace deltaic::python {
namespace {

std::string commit(Step& step, Store& store, bool read_files, bool skipped) {
  auto report = interruptible(store, [&] { return step.commit(read_files); });
  if (skipped) report.outcome = "unchanged";
  return to_string(report);
}

std::vector<std::string> finish_pipeline(Store& store, bool with_preview) {
  return interruptible(store, [&] {
    std::vector<std::string> lines;
    for (const auto& view : refresh_pipeline(store)) lines.push_back(to_string(view));
    if (with_preview) lines.push_back(preview(store));
    return lines;
  });
}

}  // namespace

void bind_pipeline(nb::module_& module) {
  nb::class_<Step>(module, "Step")
      .def(nb::init<Store&, const std::string&, const std::string&, const std::string&, bool>(),
           nb::keep_alive<1, 2>())
      .def("is_needed", &Step::is_needed)
      .def("read_delta",
           [](Step& step, Store& store, const std::string& table) {
             return interruptible(store, [&] { return step.read_delta(table); });
           })
      .def("commit", commit)
      .def("roll_back", &Step::roll_back);
  module.def("load_stand_in", load_stand_in, nb::call_guard<nb::gil_scoped_release>());
  module.def("finish_pipeline", finish_pipeline);
}

}  // namespace deltaic::python
