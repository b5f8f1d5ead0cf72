// Connectors that are written in Python. `deltaic._plugins` has the other half.
#include <algorithm>

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"

namespace deltaic::python {
namespace {

/// Runs Python on any thread, and turns its exceptions into ours.
template <class Call>
auto call_connector(const Call& call) {
  const nb::gil_scoped_acquire held;
  try {
    return call();
  } catch (const nb::python_error& error) {
    if (error.matches(PyExc_KeyboardInterrupt)) {
      // The call on the store raises it again when it has ended.
      PyErr_SetInterrupt();
      throw Interrupted("interrupted");
    }
    const auto [message, is_outage] = nb::cast<std::tuple<std::string, bool>>(
        nb::module_::import_("deltaic._plugins").attr("explain")(error.value()));
    if (is_outage) throw Unavailable(message);
    throw InputError(message);
  }
}

/// An object of `deltaic._plugins` that any thread may make and destroy.
class Plugged {
 public:
  template <class... Arguments>
  explicit Plugged(const char* maker, const Arguments&... arguments)
      : object_(call_connector(
            [&] { return nb::module_::import_("deltaic._plugins").attr(maker)(arguments...).release(); })) {}
  Plugged(const Plugged&) = delete;
  Plugged& operator=(const Plugged&) = delete;
  ~Plugged() {
    if (!nb::is_alive() || Py_IsInitialized() == 0) return;
    const nb::gil_scoped_acquire held;
    object_.dec_ref();
  }

  /// Calls a method whose result converts to a plain C++ value.
  template <class Value = void, class... Arguments>
  Value call(const char* method, const Arguments&... arguments) const {
    return call_connector([&] {
      const nb::object result = object_.attr(method)(arguments...);
      if constexpr (!std::is_void_v<Value>) return nb::cast<Value>(result);
    });
  }

  nb::handle object() const { return object_; }

 private:
  nb::handle object_;
};

class PythonSource final : public Source {
 public:
  PythonSource(const std::string& name, const Endpoint& endpoint)
      : plugged_("OpenSource", name, endpoint.uri, endpoint.options) {}

  Rows schema() override {
    return call_connector(
        [&] { return rows_from(nb::cast<nb::capsule>(plugged_.object().attr("schema")())); });
  }

  void seek(const std::string& position) override { plugged_.call("seek", position); }

  std::optional<SourceChange> next() override {
    using Part =
        std::tuple<std::optional<nb::capsule>, std::optional<std::string>, bool, bool, std::uint64_t>;
    return call_connector([&]() -> std::optional<SourceChange> {
      const auto part = nb::cast<std::optional<Part>>(plugged_.object().attr("next")());
      if (!part) return std::nullopt;
      const auto& [rows, position, is_weighted, is_whole, backlog] = *part;
      return SourceChange{rows ? std::optional(rows_from(*rows)) : std::nullopt, position, is_weighted,
                          is_whole, backlog};
    });
  }

 private:
  Plugged plugged_;
};

class PythonSink final : public Sink {
 public:
  PythonSink(const std::string& name, const Endpoint& endpoint)
      : plugged_("OpenSink", name, endpoint.uri, endpoint.options) {}

  void check(Rows schema) override {
    call_connector([&] { plugged_.object().attr("check")(capsule_of(std::move(schema))); });
  }

  std::optional<std::uint64_t> last_completed(const std::string& writer) override {
    return plugged_.call<std::optional<std::uint64_t>>("last_completed", writer);
  }

  void write(const std::string& writer, SinkDelivery delivery) override {
    call_connector([&] {
      plugged_.object().attr("write")(writer, delivery.number, delivery.after,
                                      capsule_of(std::move(delivery.rows)), delivery.is_weighted,
                                      delivery.key, delivery.unique, delivery.is_whole);
    });
  }

 private:
  Plugged plugged_;
};

class PythonObjects final : public ObjectStore {
 public:
  PythonObjects(const std::string& name, const std::string& uri) : plugged_("OpenObjects", name, uri) {}

  std::optional<std::vector<StoredObject>> list(const std::string& uri) override {
    auto entries = plugged_.call<std::optional<std::vector<Entry>>>("list", uri);
    if (!entries) return std::nullopt;
    std::vector<StoredObject> objects(entries->size());
    std::ranges::transform(*entries, objects.begin(), object_of);
    return objects;
  }

  std::optional<StoredObject> get(const StoredObject& object, const std::string& file) override {
    const auto entry =
        plugged_.call<std::optional<Entry>>("get", object.uri, object.size, object.version, file);
    return entry ? std::optional(object_of(*entry)) : std::nullopt;
  }

  void put(const std::string& file, const std::string& uri) override { plugged_.call("put", file, uri); }
  void remove(const std::string& uri) override { plugged_.call("remove", uri); }

 private:
  using Entry = std::tuple<std::string, std::uint64_t, std::string>;

  static StoredObject object_of(const Entry& entry) {
    return {std::get<0>(entry), std::get<1>(entry), std::get<2>(entry)};
  }

  Plugged plugged_;
};

/// `only_appends` and `mirrors` are none for a connector without a source or a sink.
void register_in_python(const std::string& name, const std::string& package, std::optional<bool> only_appends,
                        std::optional<bool> mirrors, bool has_objects) {
  Connector connector{
      .package = package, .only_appends = only_appends.value_or(false), .mirrors = mirrors.value_or(false)};
  if (only_appends)
    connector.source = [name](const Endpoint& at) { return std::make_unique<PythonSource>(name, at); };
  if (mirrors) connector.sink = [name](const Endpoint& at) { return std::make_unique<PythonSink>(name, at); };
  if (has_objects)
    connector.objects = [name](const std::string& uri) { return std::make_unique<PythonObjects>(name, uri); };
  register_connector(name, std::move(connector));
}

}  // namespace

void bind_connector(nb::module_& module) {
  module.def("register_connector", register_in_python, nb::arg("name"), nb::arg("package"),
             nb::arg("only_appends").none(), nb::arg("mirrors").none(), nb::arg("has_objects"));
  on_unknown_connector([](const std::string& name) {
    call_connector([&] { nb::module_::import_("deltaic._plugins").attr("find")(name); });
  });
}

}  // namespace deltaic::python
