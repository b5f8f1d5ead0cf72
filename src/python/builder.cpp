#include <nanobind/stl/chrono.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "ctrl_c.hpp"

namespace deltaic::python {
namespace {

using Released = nb::call_guard<nb::gil_scoped_release>;

agg::How how(bool of_population) { return of_population ? agg::How::kPop : agg::How::kSample; }

void bind_aggregates(nb::module_& parent) {
  const nb::class_<agg::Metric> metric(parent, "Aggregate");
  auto module = parent.def_submodule("_agg");
  module.def("count", agg::count).def("sum", agg::sum).def("mean", agg::mean).def("product", agg::product);
  module.def("min", agg::min).def("max", agg::max).def("argmin", agg::argmin).def("argmax", agg::argmax);
  module.def("var", [](const std::string& x, bool pop) { return agg::var(x, how(pop)); });
  module.def("stddev", [](const std::string& x, bool pop) { return agg::stddev(x, how(pop)); });
  module.def("covariance", [](const std::string& x, const std::string& y, bool pop) {
    return agg::covariance(x, y, how(pop));
  });
  module.def("weight_total", agg::weight_total).def("weighted_sum", agg::weighted_sum);
  module.def("weighted_average", agg::weighted_average).def("pearson_correlation", agg::pearson_correlation);
  module.def("ols_slope", agg::ols_slope).def("ols_intercept", agg::ols_intercept);
  module.def("bool_and", agg::bool_and).def("bool_or", agg::bool_or);
  module.def("bit_and", agg::bit_and).def("bit_or", agg::bit_or);
}

/// Calls Python from any of the engine's threads.
Value call_step(nb::handle step, std::string& state, const acc::Fold::Row& row) {
  const nb::gil_scoped_acquire held;
  try {
    const auto result = step(nb::bytes(state.data(), state.size()), python_value(row));
    const auto next = nb::cast<nb::bytes>(result[0]);
    state.assign(next.c_str(), next.size());
    return nb::cast<Value>(result[1]);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_KeyboardInterrupt))
      throw QueryError(std::string("the function of acc.scan raised:\n") + error.what());
    PyErr_SetInterrupt();
    throw Interrupted("interrupted");
  }
}

acc::Metric scan(std::string identity, const nb::bytes& initial, std::string type, nb::callable step) {
  // The last copy may go on any thread.
  const std::shared_ptr<PyObject> shared(step.release().ptr(), [](PyObject* object) {
    const nb::gil_scoped_acquire held;
    Py_DECREF(object);
  });
  return acc::scan({std::move(identity),
                    {initial.c_str(), initial.size()},
                    std::move(type),
                    [shared](std::string& state, const acc::Fold::Row& row) {
                      return call_step(shared.get(), state, row);
                    }});
}

void bind_running_metrics(nb::module_& parent) {
  const nb::class_<acc::Metric> metric(parent, "Running");
  auto module = parent.def_submodule("_acc");
  module.def("count", acc::count).def("sum", acc::sum).def("min", acc::min).def("max", acc::max);
  module.def("first", acc::first).def("product", acc::product).def("prev", acc::prev).def("lag", acc::lag);
  module.def("convolution", acc::convolution).def("ema", acc::ema).def("tema", acc::tema).def("scan", scan);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(acc::forget_folds));
}

Builder join(const Builder& builder, const Builder& other, const Named<std::string>& on, JoinKind kind) {
  std::vector<JoinKey> keys;
  keys.reserve(on.size());
  for (const auto& [left, right] : on) keys.emplace_back(left, right);
  return builder.join(other, keys, kind);
}

}  // namespace

void bind_builder(nb::module_& module) {
  bind_aggregates(module);
  bind_running_metrics(module);
  nb::enum_<JoinKind>(module, "JoinKind")
      .value("inner", JoinKind::kInner)
      .value("left", JoinKind::kLeft)
      .value("right", JoinKind::kRight)
      .value("full", JoinKind::kFull)
      .value("semi", JoinKind::kSemi)
      .value("anti", JoinKind::kAnti);
  nb::class_<OutputOptions>(module, "OutputOptions")
      .def(nb::init<std::vector<std::string>, bool, Retention, bool, bool>());

  const auto long_call = [](auto method) {
    return [method](const Builder& builder, Store& store, const std::string& name,
                    const OutputOptions& options) {
      return interruptible(store, [&] { return (builder.*method)(name, options); });
    };
  };
  nb::class_<Builder>(module, "Builder")
      .def("alias", &Builder::alias)
      .def("join", join, Released())
      .def("filter", &Builder::filter, Released())
      .def("mutate", &Builder::mutate, Released())
      .def("select", &Builder::select, Released())
      .def("group_by", &Builder::group_by)
      .def("aggregate", &Builder::aggregate, Released())
      .def("along", &Builder::along)
      .def("accumulate", &Builder::accumulate, Released())
      .def("sql", &Builder::sql, Released())
      .def("schema", &Builder::schema, Released())
      .def("count", [](const Builder& builder,
                       Store& store) { return interruptible(store, [&] { return builder.count(); }); })
      .def("to_sql", &Builder::to_sql)
      .def("merge", long_call(&Builder::merge))
      .def("append", long_call(&Builder::append))
      .def("was_changed", &Builder::was_changed);
}

}  // namespace deltaic::python
