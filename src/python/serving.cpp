#include <nanobind/stl/chrono.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "ctrl_c.hpp"

namespace deltaic::python {
namespace {

/// Its owner waits for its threads, which may want the GIL to warn.
struct RunningServer {
  std::optional<Server> server;
};

std::unique_ptr<RunningServer> start_server(Store& store, ServeOptions options) {
  auto running = std::make_unique<RunningServer>();
  options.on_warning = warn_in_python;
  interruptible(store, [&] { running->server.emplace(store, std::move(options)); });
  return running;
}

}  // namespace

void bind_serving(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> released;
  nb::class_<Subscription>(module, "Subscription")
      .def(nb::init<Store&, const std::string&, std::optional<std::uint64_t>>(), nb::arg(), nb::arg(),
           nb::arg().none(), released)
      .def("next", &Subscription::next, released)
      .def("descriptor", &Subscription::descriptor)
      .def("close", &Subscription::close)
      .def("is_closed", &Subscription::is_closed);
  nb::class_<ServeOptions>(module, "ServeOptions")
      .def(nb::init<std::string, int, std::string, std::vector<std::string>, std::optional<int>, bool,
                    std::string, std::filesystem::path, std::filesystem::path,
                    std::vector<std::filesystem::path>, std::size_t, std::chrono::duration<double>,
                    std::chrono::duration<double>>(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg());
  nb::class_<RunningServer>(module, "Server")
      .def("describe",
           [](const RunningServer& running) {
             const Server& server = running.server.value();
             return std::vector{server.address(), server.sql_address(), server.token(), server.greeting()};
           })
      .def(
          "run", [](RunningServer& running) { running.server.value().run(); }, released)
      .def(
          "stop", [](RunningServer& running) { running.server.value().stop(); }, released)
      .def("release", [](RunningServer& running) { running.server.reset(); }, released);
  module.def("start_server", start_server);
}

}  // namespace deltaic::python
