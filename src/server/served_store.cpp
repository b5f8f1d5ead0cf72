#include "server/served_store.hpp"

#include "connectors/contract/uri.hpp"

namespace deltaic::server {

std::shared_ptr<database::Database> ServedStore::database() {
  const std::scoped_lock lock(mutex_);
  if (!writes_ && (!database_ || !database_->storage().is_sound()))
    database_ = database::Database::open(folder_);
  store::Storage& storage = database_->storage();
  storage.refuse_if_in_doubt();
  // This looks whether one has been made meanwhile.
  if (storage.catalog() == nullptr) storage.lease({});
  if (storage.catalog() == nullptr || !storage.is_sound())
    throw StoreError("there is no store in " + connectors::shown_path(folder_));
  return database_;
}

void ServedStore::read(const std::function<void(database::Connection&, store::Transaction&)>& body) {
  database::Connection connection(database(), {.read_only = true});
  connection.read([&](store::Transaction& transaction) { body(connection, transaction); });
}

}  // namespace deltaic::server
