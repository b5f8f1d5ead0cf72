#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "ctrl_c.hpp"

namespace deltaic::python {
namespace {

using Fields = std::vector<std::string>;

/// One run of a chain on this thread. Ctrl-C interrupts the store only while no Python code runs: there it
/// raises by itself, and the store must then still commit what is finished.
class ChainCall {
 public:
  /// `callbacks` are the chain's Python functions by number. Python owns them, so it can collect their
  /// cycles.
  ChainCall(Store& store, nb::handle callbacks)
      : store_(store),
        callbacks_(callbacks),
        outer_(std::exchange(current, this)),
        ctrl_c_(std::in_place, store) {}
  ChainCall(const ChainCall&) = delete;
  ChainCall& operator=(const ChainCall&) = delete;
  ~ChainCall() { current = outer_; }

  template <class Answer = void, class... Arguments>
  static Answer call_back(std::uint64_t number, const Arguments&... arguments) {
    const nb::gil_scoped_acquire acquired;
    ChainCall& call = *current;
    const bool was_armed = call.ctrl_c_.has_value();
    call.ctrl_c_.reset();
    const nb::object answer = call.callbacks_[nb::int_(number)](arguments...);
    if (was_armed) call.ctrl_c_.emplace(call.store_);
    if constexpr (!std::is_void_v<Answer>) return nb::cast<Answer>(answer);
  }

 private:
  static inline thread_local ChainCall* current = nullptr;

  Store& store_;
  nb::handle callbacks_;
  ChainCall* outer_;
  std::optional<CtrlC> ctrl_c_;
};

/// `on_progress` is the number of a callback. Returns the answer, and the warnings.
template <class Run>
auto run_chain(Store& store, nb::handle callbacks, std::uint64_t on_progress, Run run) {
  std::vector<std::string> warnings;
  const RunOptions options{[&](const FunctionProgress& now) {
                             ChainCall::call_back(on_progress,
                                                  std::tuple(now.name, now.done, now.reused, now.failed),
                                                  to_string(now), now.finished);
                           },
                           [&](const std::string& message) { warnings.push_back(message); }};
  try {
    const ChainCall call(store, callbacks);
    const nb::gil_scoped_release released;
    auto answer = run(options);
    return std::pair(std::move(answer), warnings);
  } catch (const Error&) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    throw;
  }
}

ReadOptions read_options(bool delta, Fields on, Fields result_on, Fields compare, bool retry,
                         std::string retry_field, bool keep_deleted, bool update, std::uint64_t lister) {
  const auto list_remote = [lister](const std::string& folder) {
    using Entries = std::vector<std::tuple<std::string, std::int64_t, std::int64_t, std::string>>;
    std::vector<FileEntry> files;
    for (auto& [path, size, mtime, etag] : ChainCall::call_back<Entries>(lister, folder))
      files.push_back({std::move(path), size, mtime, std::move(etag)});
    return files;
  };
  return {delta,      std::move(on),          std::move(result_on), std::move(compare),
          retry,      std::move(retry_field), keep_deleted,         update,
          list_remote};
}

Function python_function(std::uint64_t identifier,
                         const std::vector<std::pair<std::string, bool>>& parameters, std::string type,
                         std::uint64_t runner) {
  Function function{.type = std::move(type),
                    .run = [runner](Work& work) { ChainCall::call_back(runner, &work); }};
  function.identify = [identifier] {
    auto [code, unknown, origin] =
        ChainCall::call_back<std::tuple<std::string, std::string, std::string>>(identifier);
    return Function::Identity{std::move(code), std::move(unknown), std::move(origin)};
  };
  for (const auto& [field, optional] : parameters) function.parameters.push_back({field, optional});
  return function;
}

void bind_chain_arguments(nb::module_& module) {
  const nb::class_<ReadOptions> options(module, "ReadOptions");
  const nb::class_<Function> function(module, "Function");
  module.def("read_options", read_options).def("function", python_function).def("metric_sql", agg::to_sql);
  nb::class_<Match>(module, "Match").def(nb::init<Fields, Fields>());
  nb::class_<DiffOptions>(module, "DiffOptions")
      .def(nb::init<Match, Match, bool, bool, bool, bool, std::string>());
  nb::class_<Work>(module, "Work")
      .def("next", &Work::next)
      .def(
          "succeed",
          [](Work& work, std::uint64_t record, nb::handle value) {
            work.succeed(record, [&](ResultVisitor& visitor) { show_value(value, visitor); });
          },
          nb::arg("record"), nb::arg("value").none())
      .def("fail", &Work::fail)
      .def("note_file", &Work::note_file, nb::arg("record").none(), nb::arg("path"))
      .def("keep_up", &Work::keep_up);
}

}  // namespace

void bind_chain(nb::module_& module) {
  bind_chain_arguments(module);
  const nb::call_guard<nb::gil_scoped_release> released;
  module.def("read_storage", &Store::read_storage, released);
  module.def("read_dataset", &Store::read_dataset, nb::arg("store"), nb::arg("name"),
             nb::arg("version").none(), nb::arg("options"), released);
  module.def("delete_dataset", &Store::delete_dataset, released);
  nb::class_<Chain>(module, "Chain")
      .def("map", &Chain::map)
      .def("gen", &Chain::gen)
      .def("agg", &Chain::agg)
      .def("filter", &Chain::filter)
      .def("mutate", &Chain::mutate)
      .def("select", &Chain::select)
      .def("distinct", &Chain::distinct)
      .def("limit", &Chain::limit)
      .def("group_by", &Chain::group_by)
      .def("merge", &Chain::merge)
      .def("union_all", &Chain::union_all)
      .def("subtract", &Chain::subtract)
      .def("diff", &Chain::diff)
      .def("save",
           [](const Chain& chain, const std::string& name, Store& store, nb::handle callbacks,
              std::uint64_t progress) {
             return run_chain(store, callbacks, progress,
                              [&](const RunOptions& options) { return chain.save(name, options); });
           })
      .def("fetch",
           [](const Chain& chain, Store& store, nb::handle callbacks, std::uint64_t progress) {
             return run_chain(store, callbacks, progress,
                              [&](const RunOptions& options) { return chain.fetch(options); });
           })
      .def("count", [](const Chain& chain, Store& store, nb::handle callbacks, std::uint64_t progress) {
        return run_chain(store, callbacks, progress,
                         [&](const RunOptions& options) { return chain.count(options); });
      });
}

}  // namespace deltaic::python
