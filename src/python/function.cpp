#include "deltaic/function.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "deltaic/error.hpp"
#include "deltaic/store.hpp"

namespace deltaic::python {
namespace {

/// Gives `use` the `deltaic._functions.SqlFunction` of this number, on any thread. Python owns those, so that
/// it can collect their cycles.
template <class Use>
auto with_function(std::uint64_t number, Use use) {
  const nb::gil_scoped_acquire held;
  try {
    return use(nb::module_::import_("deltaic._functions").attr("by_number")[nb::int_(number)]);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_KeyboardInterrupt)) throw QueryError(nb::str(error.value()).c_str());
    // The call on the store raises it again when it has ended.
    PyErr_SetInterrupt();
    throw Interrupted("interrupted");
  }
}

void create_function(Store& store, const std::string& name, std::vector<std::string> parameters,
                     std::string return_type, bool takes_arrow, std::uint64_t number) {
  ScalarFunction function{std::move(parameters), std::move(return_type)};
  function.identify = [number] {
    return with_function(number, [](const nb::object& own) {
      auto [code, unknown, origin] =
          nb::cast<std::tuple<std::string, std::string, std::string>>(own.attr("identify")());
      return Function::Identity{std::move(code), std::move(unknown), std::move(origin)};
    });
  };
  if (takes_arrow) {
    function.call_batch = [number](const Result& arguments) {
      return with_function(number, [&](const nb::object& own) {
        return rows_from(nb::cast<nb::capsule>(own.attr("run_on_arrow")(Result(arguments))));
      });
    };
  } else {
    function.run = [number](Work& work) {
      with_function(number, [&](const nb::object& own) { own.attr("run")(&work); });
    };
  }
  const nb::gil_scoped_release released;
  store.create_function(name, std::move(function));
}

}  // namespace

void bind_function(nb::module_& module) { module.def("create_function", create_function); }

}  // namespace deltaic::python
