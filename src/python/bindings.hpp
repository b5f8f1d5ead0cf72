/// The parts of the extension module `deltaic._core`, which the package in python/ wraps.
#pragma once

#include <nanobind/nanobind.h>

#include "deltaic/deltaic.hpp"

namespace deltaic::python {

namespace nb = nanobind;

void bind_result(nb::module_& module);
void bind_store(nb::module_& module);
void bind_builder(nb::module_& module);
void bind_pipeline(nb::module_& module);
void bind_query(nb::module_& module);
void bind_chain(nb::module_& module);
void bind_function(nb::module_& module);
void bind_connector(nb::module_& module);
void bind_serving(nb::module_& module);
void bind_shards(nb::module_& module);

/// The one value that `show` gives to its visitor.
nb::object python_value(const std::function<void(CellVisitor&)>& show);

/// Shows a value that `deltaic._values.plain` has made to a visitor.
void show_value(nb::handle value, ResultVisitor& visitor);

/// Safe from any thread, with or without the GIL.
void warn_in_python(const std::string& message);

/// Takes over the stream in a capsule of Arrow's PyCapsule interface.
Rows rows_from(const nb::capsule& capsule);
nb::capsule capsule_of(Rows rows);

}  // namespace deltaic::python
