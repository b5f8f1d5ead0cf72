// The cluster of a store with shards. `deltaic._shards` has the other half.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <csignal>

#include "bindings.hpp"

namespace deltaic::python {
namespace {

/// A Python object that any thread may let go.
std::shared_ptr<void> held(nb::object object) {
  return {object.release().ptr(), [](void* own) {
            if (!nb::is_alive() || Py_IsInitialized() == 0) return;
            const nb::gil_scoped_acquire gil;
            nb::handle(static_cast<PyObject*>(own)).dec_ref();
          }};
}

nb::handle object_in(const std::shared_ptr<void>& held) { return static_cast<PyObject*>(held.get()); }

nb::bytes as_bytes(std::string_view text) { return nb::bytes(text.data(), text.size()); }

std::string_view as_view(nb::handle object) {
  const auto bytes = nb::borrow<nb::bytes>(object);
  return {bytes.c_str(), bytes.size()};
}

/// Runs Python on any thread, and turns its exceptions into ours.
template <class Call>
auto call_cluster(const Call& call) {
  const nb::gil_scoped_acquire gil;
  const nb::module_ module = nb::module_::import_("deltaic._shards");
  try {
    return call(module);
  } catch (const nb::python_error& error) {
    if (error.matches(PyExc_KeyboardInterrupt)) {
      PyErr_SetInterrupt();
      throw Interrupted("interrupted");
    }
    const std::string message = nb::str(error.value()).c_str();
    if (error.matches(module.attr("LostError"))) throw ShardLost(message);
    throw StoreError(message);
  }
}

/// Ray takes these signals when it starts, and would end the process on one that we can handle.
nb::object make_actors(const nb::module_& module, const std::vector<std::filesystem::path>& folders) {
  constexpr std::array kOurs{SIGTERM, SIGBUS};
  std::array<struct sigaction, kOurs.size()> handlers{};
  for (std::size_t i = 0; i < kOurs.size(); ++i) sigaction(kOurs[i], nullptr, &handlers[i]);
  nb::object actors = module.attr("Actors")(std::vector<std::string>(folders.begin(), folders.end()));
  for (std::size_t i = 0; i < kOurs.size(); ++i) sigaction(kOurs[i], &handlers[i], nullptr);
  return actors;
}

class PythonCluster final : public Cluster {
 public:
  explicit PythonCluster(const std::vector<std::filesystem::path>& folders)
      : actors_(call_cluster([&](const nb::module_& module) { return held(make_actors(module, folders)); })) {
  }

  std::vector<Reply> call(const std::string& common, const std::vector<Call>& calls,
                          const std::function<void()>& while_waiting) override {
    return call_cluster([&](const nb::module_&) {
      nb::list given;
      for (const auto& [shard, request, parcels] : calls) {
        nb::list own;
        for (const Parcel& parcel : parcels) own.append(object_in(parcel));
        given.append(nb::make_tuple(shard, as_bytes(request), own));
      }
      const nb::object round = object_in(actors_).attr("start")(as_bytes(common), given);
      nb::object results;
      try {
        while ((results = object_in(actors_).attr("wait")(round)).is_none()) while_waiting();
      } catch (...) {
        object_in(actors_).attr("abandon")();
        throw;
      }
      std::vector<Reply> replies;
      for (const nb::handle result : results) {
        Reply& reply = replies.emplace_back(Reply{std::string(as_view(result[0]))});
        for (const nb::handle parcel : nb::object(result[1]))
          reply.parcels.push_back(parcel.is_none() ? nullptr : held(nb::borrow(parcel)));
      }
      return replies;
    });
  }

 private:
  std::shared_ptr<void> actors_;
};

nb::tuple handle_request(Shard& shard, const nb::bytes& common, const nb::bytes& request,
                         const std::vector<nb::bytes>& parcels) {
  std::vector<std::string_view> views(parcels.size());
  std::ranges::transform(parcels, views.begin(), as_view);
  const std::array own{as_view(common), as_view(request)};
  Shard::Reply reply;
  {
    const nb::gil_scoped_release released;
    reply = shard.handle(own[0], own[1], views);
  }
  nb::list sent;
  for (std::string& parcel : reply.parcels) sent.append(as_bytes(std::exchange(parcel, {})));
  return nb::make_tuple(as_bytes(reply.answer), sent);
}

}  // namespace

void bind_shards(nb::module_& module) {
  nb::class_<Shard>(module, "Shard")
      .def(nb::init<>())
      .def("handle", handle_request)
      .def("interrupt", &Shard::interrupt);
  use_cluster([](const auto& folders) { return std::make_unique<PythonCluster>(folders); });
}

}  // namespace deltaic::python
