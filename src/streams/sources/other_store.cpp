#include "streams/sources/other_store.hpp"

#include "connectors/contract/uri.hpp"
#include "sql/errors.hpp"

namespace deltaic::streams {

void OtherStore::read(const std::function<void(store::Transaction&)>& body) {
  if (storage_ && (storage_->catalog() == nullptr || !storage_->catalog()->is_in_place())) storage_.reset();
  if (std::error_code ignored; !storage_ && std::filesystem::exists(folder_ / store::kCatalogFile, ignored))
    storage_ = std::make_unique<store::Storage>(folder_, duckdb_);
  if (!storage_ || storage_->catalog() == nullptr)
    throw StoreError("there is no store in " + connectors::shown_path(folder_));
  store::Transaction transaction(*storage_, client_);
  try {
    body(transaction);
  } catch (const duckdb::Exception&) {
    transaction.check_reads();
    sql::rethrow_current();
  }
  transaction.check_reads();
}

}  // namespace deltaic::streams
