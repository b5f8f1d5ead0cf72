// The JSON that the status page is drawn from. An object's *key* is its name as SQL has it, after `sink:` or
// `run:` for those kinds, whose names are apart from the others'.
#pragma once

#include "projects/stored_inputs.hpp"

namespace deltaic::server {

class Overview {
 public:
  explicit Overview(std::shared_ptr<database::Database> database)
      : connection_(std::move(database), {.read_only = true}) {}

  /// `{store, version, objects: [{key, name, kind, inputs, rows, stale, error, …}]}`, as they are now.
  std::string json();

 private:
  database::Connection connection_;
  projects::StoredInputs inputs_{connection_};
};

/// These two are `QueryError`s if no object has the key. `{definition, plan, columns}` changes only with a
/// definition.
std::string definition_json(database::Connection& connection, store::Transaction& transaction,
                            const std::string& key);
/// `{rejects, refreshes, versions, since}`. The changes after `since` are few enough to show.
std::string activity_json(const store::Transaction& transaction, const std::string& key);

}  // namespace deltaic::server
