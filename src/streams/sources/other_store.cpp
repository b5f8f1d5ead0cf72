#include "streams/sources/other_store.hpp"

#include "connectors/files/open_file.hpp"
#include "connectors/contract/uri.hpp"

namespace deltaic::streams {

void OtherStore::read(const std::function<void(Host&, store::Transaction&)>& body) {
  const auto catalog = connectors::status_of(folder_ / "catalog.db");
  if (!catalog || catalog->inode != inode_) host_.reset();
  if (!catalog) throw StoreError("there is no store in " + connectors::shown_path(folder_));
  if (!host_) host_ = std::make_unique<Host>(folder_, true);
  inode_ = catalog->inode;
  host_->run(Host::Intent::kMayWrite,
                [&](store::Transaction& transaction) { body(*host_, transaction); });
}

}  // namespace deltaic::streams
