#include "streams/sources/other_store.hpp"

#include "connectors/files/open_file.hpp"
#include "connectors/contract/uri.hpp"

namespace deltaic::engine {

void OtherStore::read(const std::function<void(Session&, store::Transaction&)>& body) {
  const auto catalog = connectors::status_of(folder_ / "catalog.db");
  if (!catalog || catalog->inode != inode_) session_.reset();
  if (!catalog) throw StoreError("there is no store in " + connectors::shown_path(folder_));
  if (!session_) session_ = std::make_unique<Session>(folder_, true);
  inode_ = catalog->inode;
  session_->run(Session::Intent::kMayWrite,
                [&](store::Transaction& transaction) { body(*session_, transaction); });
}

}  // namespace deltaic::engine
