#include "connectors/plugins/objects.hpp"

#include <atomic>
#include <future>

#include "connectors/plugins/registry.hpp"

namespace deltaic::connectors {

Objects::Objects(const std::string& uri, const std::string& package)
    : store_(open_object_store(uri, package)) {}

std::optional<std::vector<StoredObject>> Objects::list(const std::string& uri) const {
  return call_plugin("cannot list " + uri, [&] { return store_->list(uri); });
}

std::optional<StoredObject> Objects::find(const std::string& uri) const {
  for (StoredObject& object : list(uri).value_or(std::vector<StoredObject>())) {
    if (object.uri == uri) return std::move(object);
  }
  return std::nullopt;
}

FetchedObject Objects::fetch(const StoredObject& object) const {
  auto file = std::make_unique<OpenFile>(open_nameless_file(), object.uri);
  auto got =
      call_plugin("cannot read " + object.uri, [&] { return store_->get(object, file->shared_path()); });
  if (!got) return {object};
  if (got->size != file->status().size) throw Unreachable("the bytes of " + object.uri + " broke off");
  return {std::move(*got), std::move(file)};
}

void Objects::put(const std::string& file, const std::string& uri) const {
  call_plugin("cannot write " + uri, [&] { store_->put(file, uri); });
}

void Objects::remove(const std::string& uri) const {
  call_plugin("cannot remove " + uri, [&] { store_->remove(uri); });
}

void request_together(std::size_t count, const std::function<void(std::size_t)>& task) {
  constexpr std::size_t kRequestsAtOnce = 10;
  if (count == 1) return task(0);
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    try {
      for (std::size_t i = next++; i < count; i = next++) task(i);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> workers(std::min(count, kRequestsAtOnce));
  for (auto& worker : workers) worker = std::async(std::launch::async, work);
  for (auto& worker : workers) worker.get();
}

}  // namespace deltaic::connectors
