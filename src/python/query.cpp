#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include "bindings.hpp"
#include "ctrl_c.hpp"

namespace deltaic::python {
namespace {

using EndpointPair = std::pair<std::string, std::map<std::string, std::string>>;

QueryStream open_query(std::string sql, const std::optional<EndpointPair>& source,
                       const std::map<std::string, EndpointPair>& dimensions,
                       const std::map<std::string, nb::capsule>& tables, bool follow,
                       std::optional<std::filesystem::path> checkpoint, bool is_final) {
  Query query{.sql = std::move(sql),
              .follow = follow,
              .checkpoint = std::move(checkpoint),
              .is_final = is_final,
              .on_warning = warn_in_python};
  if (source) query.source = {source->first, source->second};
  for (const auto& [name, dimension] : dimensions)
    query.dimensions[name] = {dimension.first, dimension.second};
  for (const auto& [name, capsule] : tables) query.tables.emplace(name, rows_from(capsule));
  const nb::gil_scoped_release released;
  return QueryStream(std::move(query));
}

/// Python's signal handlers run inside `should_stop`. One that raises stops the loop, which first commits.
void follow_store(Store& store, const nb::callable& should_stop) {
  std::optional<nb::python_error> raised;
  const auto ask = [&] {
    const nb::gil_scoped_acquire held;
    try {
      if (!raised && PyErr_CheckSignals() != 0) throw nb::python_error();
      return raised || nb::cast<bool>(should_stop());
    } catch (nb::python_error& error) {
      raised.emplace(std::move(error));
      return true;
    }
  };
  {
    const nb::gil_scoped_release released;
    store.follow({.should_stop = ask});
  }
  if (raised) throw nb::python_error(std::move(*raised));
}

}  // namespace

void warn_in_python(const std::string& message) {
  const nb::gil_scoped_acquire held;
  // Where warnings are errors, raising one here would undo work that succeeded.
  if (PyErr_WarnEx(PyExc_UserWarning, printable(message).c_str(), 2) != 0) PyErr_WriteUnraisable(nullptr);
}

void bind_query(nb::module_& module) {
  module.def("open_query", open_query, nb::arg("sql"), nb::arg("source").none(), nb::arg("dimensions"),
             nb::arg("tables"), nb::arg("follow"), nb::arg("checkpoint").none(), nb::arg("final"));
  module.def("follow", follow_store);
  nb::class_<QueryStream>(module, "QueryStream")
      .def("all",
           [](QueryStream& stream) { return interruptible(stream.store(), [&] { return stream.all(); }); })
      .def("next",
           [](QueryStream& stream) { return interruptible(stream.store(), [&] { return stream.next(); }); })
      .def("interrupt", [](QueryStream& stream) { stream.store().interrupt(); });
}

}  // namespace deltaic::python
