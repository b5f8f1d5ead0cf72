#pragma once

#include "connectors/files/open_file.hpp"
#include "deltaic/connector.hpp"

namespace deltaic::connectors {

/// One version of an object, in a local file without a name.
struct FetchedObject {
  StoredObject object;
  std::unique_ptr<OpenFile> file;
};

/// An `ObjectStore` whose failures are `InputError`s that name the object, and `Unreachable` for an outage.
class Objects {
 public:
  /// `package` is for the message of a process that cannot reach the URI's scheme.
  Objects(const std::string& uri, const std::string& package);

  std::optional<std::vector<StoredObject>> list(const std::string& uri) const;
  /// The object of this very name.
  std::optional<StoredObject> find(const std::string& uri) const;
  /// Without a file if the object is gone.
  FetchedObject fetch(const StoredObject& object) const;
  void put(const std::string& file, const std::string& uri) const;
  void remove(const std::string& uri) const;

 private:
  std::unique_ptr<ObjectStore> store_;
};

/// Runs so many tasks that mostly wait for a server, several at once. It throws the first failure.
void request_together(std::size_t count, const std::function<void(std::size_t)>& task);

}  // namespace deltaic::connectors
