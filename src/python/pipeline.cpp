#include <algorithm>
#include <iostream>

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "ctrl_c.hpp"

namespace deltaic::python {
namespace {

StepReport commit(Step& step, Store& store, bool read_files, bool skipped, std::string reason) {
  auto report = interruptible(store, [&] { return step.commit(read_files); });
  if (skipped) report.outcome = "unchanged";
  report.reason = std::move(reason);
  return report;
}

/// Calls the methods of a `deltaic._pipeline._Project` for a run, which does not hold the GIL. What one
/// raises fails the run as an error of ours, and is kept to be raised again.
class ProjectCalls {
 public:
  explicit ProjectCalls(nb::handle project) : project_(project) {}

  std::vector<ProgramStep> load_steps(const std::filesystem::path& file) {
    return call("loading " + file.string(), [&] {
      std::vector<ProgramStep> steps;
      for (const nb::handle loaded : project_.attr("load")(file)) {
        const auto name = nb::cast<std::string>(loaded[0]);
        const auto run = [this, file, name] {
          return call("the step " + name,
                      [&] { return nb::cast<StepReport>(project_.attr("run")(file, name)); });
        };
        steps.push_back({name, nb::cast<std::vector<std::string>>(loaded[1]), run});
      }
      return steps;
    });
  }

  void after_commit() {
    call("serving", [&] { project_.attr("after_commit")(); });
  }

  /// Python's signal handlers run inside it.
  bool should_stop() {
    return call("following", [&] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      return nb::cast<bool>(project_.attr("should_stop")());
    });
  }

  std::optional<nb::python_error> raised;

 private:
  template <class Work>
  std::invoke_result_t<Work> call(const std::string& what, Work work) {
    const nb::gil_scoped_acquire held;
    try {
      return work();
    } catch (nb::python_error& error) {
      const nb::python_error& kept = raised.emplace(std::move(error));
      if (kept.matches(PyExc_KeyboardInterrupt)) throw Interrupted("interrupted");
      throw Error(what + " failed: " + nb::inst_name(kept.value()).c_str() + ": " +
                  nb::str(kept.value()).c_str());
    }
  }

  nb::handle project_;
};

void run_project(Store& store, nb::handle project, const std::vector<std::filesystem::path>& paths,
                 const std::map<std::string, std::string>& stand_ins, const std::string& format_name,
                 const std::vector<std::string>& flags) {
  const Format format = format_name == "table" ? Format::kTable
                        : format_name == "csv" ? Format::kCsv
                                               : Format::kNdjson;
  const auto has = [&](const char* flag) { return std::ranges::count(flags, flag) > 0; };
  ProjectCalls calls(project);
  ScriptOptions options{
      .stand_ins = stand_ins,
      .on_step = [&](const StepReport& step) { print(step, format, std::cout, std::cerr); },
      .after_commit = [&] { calls.after_commit(); },
      .dry_run = has("dry_run"),
      .prune = has("prune"),
      .force = has("force"),
      .load_steps = [&](const std::filesystem::path& file) { return calls.load_steps(file); }};
  if (has("follow")) options.follow = {.should_stop = [&] { return calls.should_stop(); }};
  try {
    interruptible(store, [&] {
      store.run_project(paths, options);
      if (!stand_ins.empty())
        (format == Format::kTable ? std::cout : std::cerr) << preview(store) << std::flush;
    });
  } catch (const Error&) {
    if (calls.raised) throw nb::python_error(std::move(*calls.raised));
    throw;
  }
}

nb::list define(Store& store, const std::string& script, bool dry_run) {
  std::vector<StepReport> reports;
  const auto keep = [&](const StepReport& report) { reports.push_back(report); };
  interruptible(store,
                [&] { store.run(script, {.on_step = keep, .dry_run = dry_run, .is_one_model = true}); });
  nb::list rows;
  for (const StepReport& each : reports)
    rows.append(nb::make_tuple(each.name, each.kind, each.outcome, each.reason, each.rows, each.seconds));
  return rows;
}

}  // namespace

void bind_pipeline(nb::module_& module) {
  const nb::class_<StepReport> report(module, "StepReport");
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
  module.def("define", define);
  module.def("project_files", project_files);
  module.def("run_project", run_project);
}

}  // namespace deltaic::python
