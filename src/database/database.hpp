#pragma once

#include "database/endpoints.hpp"
#include "database/insert_line.hpp"
#include "shards/head.hpp"
#include "store/upkeep/committer.hpp"

namespace deltaic::database {

/// One folder in one process, which all its connections share.
class Database {
 public:
  /// The one that this process has open there, or else a new one.
  static std::shared_ptr<Database> open(const std::filesystem::path& folder);
  /// In a folder that is removed with it.
  static std::shared_ptr<Database> temporary();
  explicit Database(const std::filesystem::path& folder, FileSystem& files = FileSystem::local());

  duckdb::DatabaseInstance& duckdb() const { return *duckdb_; }
  store::Storage& storage() { return storage_; }
  shards::Head& head() { return head_; }

  // These are for whoever has the writer's turn.
  store::Committer& committer() { return committer_; }
  views::Views& views() { return views_; }
  streams::Host& host() { return host_; }
  Endpoints& endpoints() { return endpoints_; }

  /// Of the query whose checkpoint this is, while that runs. Set it with the turn.
  std::weak_ptr<void> job;
  /// Whether the store is known to have this release's format. It needs the turn.
  bool is_upgraded = false;

  InsertLine inserts;
  std::atomic<std::uint64_t> commits = 0;
  /// Counts the changes outside the store that may give any connection's statements another meaning.
  std::atomic<std::uint64_t> outside_changes = 0;

  /// The process stays the writer until every client that has written, or shares that flag, has left.
  void enter(const store::Client& client);
  void leave(store::Client& client);

 private:
  bool is_claimed();

  std::unique_ptr<store::ScratchFolder> temporary_folder_;
  duckdb::shared_ptr<duckdb::DatabaseInstance> duckdb_ = sql::start_instance();
  store::Storage storage_;
  shards::Head head_{storage_, *duckdb_};
  store::Committer committer_{storage_};
  views::Views views_{*duckdb_};
  streams::Host host_{*duckdb_};
  Endpoints endpoints_{host_};

  std::mutex claims_mutex_;
  std::vector<std::weak_ptr<std::atomic<bool>>> claims_;
};

}  // namespace deltaic::database
