#include "database/database.hpp"

#include <pthread.h>
#include "database/status_function.hpp"
#include "store/format_1/upgrade.hpp"

namespace deltaic::database {
namespace {

struct OpenDatabases {
  /// A forked child starts afresh, since it has none of their threads.
  static OpenDatabases& of_this_process() {
    static OpenDatabases* databases = [] {
      pthread_atfork(nullptr, nullptr, [] { databases = new OpenDatabases; });
      return new OpenDatabases;
    }();
    return *databases;
  }

  std::mutex mutex;
  std::map<std::filesystem::path, std::weak_ptr<Database>> by_folder;
};

}  // namespace

std::shared_ptr<Database> Database::open(const std::filesystem::path& folder) {
  const std::filesystem::path home = store::Project(absolute(folder.empty() ? "." : folder)).home();
  OpenDatabases& open = OpenDatabases::of_this_process();
  const std::lock_guard lock(open.mutex);
  std::erase_if(open.by_folder, [](const auto& known) { return known.second.expired(); });
  std::shared_ptr<Database> database = open.by_folder[home].lock();
  if (!database || !database->storage_.is_sound())
    open.by_folder[home] = database = std::make_shared<Database>(folder);
  return database;
}

std::shared_ptr<Database> Database::temporary() {
  auto folder = std::make_unique<store::ScratchFolder>();
  auto database = std::make_shared<Database>(folder->folder());
  database->temporary_folder_ = std::move(folder);
  database->host_.surroundings().is_temporary = true;
  return database;
}

Database::Database(const std::filesystem::path& folder, FileSystem& files)
    : storage_(folder, *duckdb_, files) {
  store::read_format_1(storage_, *duckdb_);
  register_status_function(*duckdb_);
}

void Database::enter(const store::Client& client) {
  const std::lock_guard lock(claims_mutex_);
  const auto is_gone_or_same = [&](const auto& claim) {
    return claim.expired() || claim.lock() == client.has_written;
  };
  std::erase_if(claims_, is_gone_or_same);
  claims_.push_back(client.has_written);
}

bool Database::is_claimed() {
  const std::lock_guard lock(claims_mutex_);
  return std::ranges::any_of(claims_, [](const auto& claim) {
    const auto has_written = claim.lock();
    return has_written && *has_written;
  });
}

void Database::leave(store::Client& client) {
  {
    const std::lock_guard lock(claims_mutex_);
    client.has_written = std::make_shared<std::atomic<bool>>();
  }
  if (temporary_folder_ || !storage_.journal().is_writer() || is_claimed()) return;
  // Whoever has the turn and comes to write takes the duty over.
  client.check_stop = [&] {
    if (is_claimed()) throw Interrupted("another connection writes");
  };
  try {
    storage_.turns().take(client);
  } catch (const Interrupted&) {
    return;
  }
  std::exception_ptr failure;
  if (storage_.journal().is_writer() && !is_claimed()) {
    try {
      endpoints_.keep_only({});
      head_.resign(store::Transaction(storage_, client));
      committer_.settle(client);
    } catch (...) {
      failure = std::current_exception();
    }
    committer_.abandon_merges();
    storage_.resign();
  }
  storage_.turns().give_up(client);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace deltaic::database
