#include "database/sharded_store.hpp"

#include "store/upkeep/backup.hpp"

namespace deltaic::database {
namespace {

void check_shard_count(std::size_t shards) {
  constexpr std::size_t kMostShards = 1024;
  if (shards == 0 || shards > kMostShards)
    throw QueryError("shards must be from 1 to " + std::to_string(kMostShards) + ", not " +
                     std::to_string(shards));
}

}  // namespace

void open_with_shards(Connection& connection, std::size_t shards) {
  check_shard_count(shards);
  const auto has_them = [&](const store::Transaction& transaction) {
    const std::size_t present = transaction.member().shards;
    if (present == shards || (present == 0 && transaction.objects().empty())) return present == shards;
    throw StoreError(connection.storage().folder().string() + " has " +
                     (present == 0 ? "no" : std::to_string(present)) + " shards; for " +
                     std::to_string(shards) + ", back it up and restore that with so many");
  };
  bool is_done = false;
  connection.read([&](const store::Transaction& transaction) { is_done = has_them(transaction); });
  if (is_done) return;
  connection.run(Connection::Intent::kWrites, [&](store::Transaction& transaction) {
    if (!has_them(transaction)) connection.database().head().create(transaction, shards);
  });
}

store::Version restore_with_shards(const std::filesystem::path& backup, const std::filesystem::path& folder,
                                   std::size_t shards) {
  check_shard_count(shards);
  Connection original(Database::open(backup), {.read_only = true});
  original.read([&](const store::Transaction& transaction) { store::back_up(transaction, folder); });
  try {
    Connection copy(Database::open(folder), {});
    copy.run(Connection::Intent::kWrites, [&](store::Transaction& transaction) {
      copy.database().head().take_over(transaction, backup, shards);
    });
    return copy.version();
  } catch (...) {
    // The folder was empty.
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(folder, ignored))
      std::filesystem::remove_all(entry, ignored);
    throw;
  }
}

}  // namespace deltaic::database
