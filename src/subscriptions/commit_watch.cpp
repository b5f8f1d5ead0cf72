#include "subscriptions/commit_watch.hpp"

#include <sys/inotify.h>
#include <unistd.h>

namespace deltaic::subscriptions {

CommitWatch::Listener::Listener(std::shared_ptr<database::Database> database, store::ObjectId object,
                                const Bell& bell)
    : watch_(of(std::move(database))), object_(object), bell_(bell) {
  const std::scoped_lock lock(watch_->mutex_);
  Watched& watched = watch_->watched_[object];
  watched.bells.insert(&bell);
  audience_ = &watched.audience;
}

CommitWatch::Listener::~Listener() {
  const std::scoped_lock lock(watch_->mutex_);
  auto& bells = watch_->watched_[object_].bells;
  bells.erase(&bell_);
  if (bells.empty()) watch_->watched_.erase(object_);
}

std::shared_ptr<CommitWatch> CommitWatch::of(std::shared_ptr<database::Database> database) {
  static std::mutex mutex;
  static std::map<const database::Database*, std::weak_ptr<CommitWatch>> watches;
  const std::scoped_lock lock(mutex);
  std::erase_if(watches, [](const auto& known) { return known.second.expired(); });
  std::weak_ptr<CommitWatch>& known = watches[database.get()];
  std::shared_ptr<CommitWatch> watch = known.lock();
  if (!watch) known = watch = std::make_shared<CommitWatch>(std::move(database));
  return watch;
}

CommitWatch::CommitWatch(std::shared_ptr<database::Database> database)
    : database_(std::move(database)), notifications_(inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) {
  // Where the system cannot tell, as on a network's disk, the regular looks find each commit a little later.
  inotify_add_watch(notifications_, (database_->storage().folder() / store::kLockFile).c_str(), IN_MODIFY);
  thread_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
}

CommitWatch::~CommitWatch() {
  thread_.request_stop();
  stopping_.ring();
  thread_.join();
  close(notifications_);
}

void CommitWatch::watch(const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kBetweenLooks{500};
  while (!stop.stop_requested()) {
    const bool was_quiet = !stopping_.wait(kBetweenLooks, notifications_);
    std::array<char, 4096> events;
    [[maybe_unused]] const auto taken = read(notifications_, events.data(), events.size());
    ring_for_changes(was_quiet);
  }
}

void CommitWatch::ring_for_changes(bool was_quiet) {
  store::SnapshotPtr newest;
  try {
    if (was_quiet) has_lost_store_ = !database_->storage().is_sound();
    if (!has_lost_store_) newest = database_->storage().lease({}).snapshot;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): each listener meets the error itself.
  }
  const std::scoped_lock lock(mutex_);
  for (auto& [id, watched] : watched_) {
    const std::shared_ptr<const void> state =
        id == 0 || !newest ? std::shared_ptr<const void>(newest) : newest->objects.find(id);
    if (state && state == watched.state.lock()) continue;
    watched.state = state;
    for (const Bell* bell : watched.bells) bell->ring();
  }
}

}  // namespace deltaic::subscriptions
