#include <nanobind/stl/chrono.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "ctrl_c.hpp"

namespace deltaic::python {
namespace {

using Report = std::tuple<std::string, const char*, std::string, std::uint64_t, std::uint64_t, double>;

Store open_store(const std::optional<std::filesystem::path>& folder, bool read_only,
                 std::optional<double> seconds, std::optional<std::size_t> shards) {
  if (shards && !folder) throw QueryError("a store with shards needs a folder");
  const nb::gil_scoped_release released;
  Store store = folder ? Store::open(*folder, {read_only, decltype(OpenOptions::timeout)(seconds), shards})
                       : Store::temporary(decltype(OpenOptions::timeout)(seconds));
  store.on_warning(warn_in_python);
  return store;
}

Result run_sql(Store& store, const std::string& text, std::vector<Value> params,
               const std::optional<nb::capsule>& param_row,
               const std::map<std::string, nb::capsule>& tables) {
  Arguments arguments{.params = std::move(params)};
  if (param_row) arguments.param_row = rows_from(*param_row);
  for (const auto& [name, capsule] : tables) arguments.tables.emplace(name, rows_from(capsule));
  std::vector<std::string> warnings;
  arguments.on_warning = [&](const std::string& message) { warnings.push_back(message); };
  Result result = interruptible(store, [&] { return store.sql(text, std::move(arguments)); });
  for (const std::string& message : warnings) {
    if (PyErr_WarnEx(PyExc_UserWarning, message.c_str(), 2) != 0) throw nb::python_error();
  }
  return result;
}

std::vector<Report> refresh(Store& store, const std::optional<std::string>& name, bool full) {
  std::vector<Report> reports;
  for (const auto& done : interruptible(store, [&] { return store.refresh(name, full); })) {
    reports.emplace_back(done.name, to_string(done.strategy), done.reason, done.rows_in, done.rows_out,
                         done.seconds);
  }
  return reports;
}

bool append_table(Store& store, const std::string& name, const nb::capsule& capsule,
                  std::vector<std::string> pk, Retention retention, bool fail_on_conflict) {
  auto rows = rows_from(capsule);
  return interruptible(store, [&] {
    return store.append_table(name, std::move(rows), {std::move(pk), fail_on_conflict, retention});
  });
}

template <auto kMethod>
bool write(Store& store, const std::string& name, const nb::capsule& capsule, std::vector<std::string> pk,
           Retention retention) {
  auto rows = rows_from(capsule);
  return interruptible(store,
                       [&] { return (store.*kMethod)(name, std::move(rows), {std::move(pk), retention}); });
}

std::uint64_t back_up(Store& store, const std::string& folder) {
  return interruptible(store, [&] { return store.backup(folder); });
}

Result read_table(Store& store, const std::string& name) {
  return interruptible(store, [&] { return store.read_table(name); });
}

Delta read_delta(Store& store, const std::string& name, std::optional<std::uint64_t> since) {
  return interruptible(store, [&] { return store.read_delta(name, since); });
}

}  // namespace

void bind_store(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> released;
  module.def("open", open_store, nb::arg("folder").none(), nb::arg("read_only"), nb::arg("timeout").none(),
             nb::arg("shards").none());
  module.def(
      "restore",
      [](const std::string& uri, const std::string& folder, std::optional<std::uint64_t> version,
         const std::string& reuse,
         std::optional<std::size_t> shards) { return restore(uri, folder, {version, reuse, shards}); },
      nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none(), released);
  module.def("prune_backups", prune_backups, released);
  nb::class_<Retention>(module, "Retention")
      .def(nb::init<decltype(Retention::time), decltype(Retention::versions)>(), nb::arg("time").none(),
           nb::arg("versions").none());
  nb::class_<Store>(module, "Store")
      .def("sql", run_sql, nb::arg("text"), nb::arg("params"), nb::arg("param_row").none(), nb::arg("tables"))
      .def("connect", &Store::connect, released)
      .def("refresh", refresh, nb::arg("name").none(), nb::arg("full"))
      .def("append_table", append_table)
      .def("merge_table", write<&Store::merge_table>)
      .def("write_table", write<&Store::write_table>)
      .def("apply_zset", write<&Store::apply_zset>)
      .def("read_table", read_table)
      .def("read_delta", read_delta, nb::arg("name"), nb::arg("since").none())
      .def("trickle", &Store::trickle, nb::arg(), nb::arg().none(), released)
      .def("backup", back_up)
      .def("version", &Store::version, released)
      .def(
          "interrupt", [](Store& store) { store.interrupt(); }, released)
      .def("close", &Store::close, released);
}

}  // namespace deltaic::python
