#include "server/upkeeper.hpp"

#include "database/refresh.hpp"
#include "jobs/follower.hpp"

namespace deltaic::server {
namespace {

constexpr std::chrono::seconds kShortestRest{1};
constexpr std::chrono::seconds kLongestRest{16};

}  // namespace

Upkeeper::Upkeeper(database::Connection& parent)
    : connection_(parent.connect()), orphans_(parent.left_out()) {
  connection_->serves_clients = true;
  sql::copy_settings(parent.context(), connection_->context());
  const database::Connection::KeptTurn turn(*connection_, database::Connection::Intent::kWrites);
}

void Upkeeper::run() {
  const FollowOptions options{.should_stop = [this] { return is_stopping_.load(); }, .is_endless = true};
  std::chrono::seconds rest = kShortestRest;
  auto next_try = std::chrono::steady_clock::now();
  while (!is_stopping_) {
    const auto is_due = [&] { return !resting_.empty() && std::chrono::steady_clock::now() >= next_try; };
    const bool tries_again = is_due();
    if (tries_again) resting_.clear();
    std::set<store::ObjectId> left_out = orphans_;
    left_out.insert(resting_.begin(), resting_.end());
    connection_->leave_out(std::move(left_out));
    try {
      jobs::Follower follower(*connection_, options, {.is_following = true});
      for (int rounds = 0; follower.round() && !is_due(); ++rounds) {
        if (has_new_violation())
          throw ConflictError("what a failing test reads, and all that reads that, waits until it passes");
        if (rounds > 0 && resting_.empty()) rest = kShortestRest;
      }
      // Its sinks have closed.
      if (!is_due()) bell_.wait(kShortestRest);
    } catch (const std::exception& error) {
      if (is_stopping_) return;
      connection_->warn(error.what());
      if (tries_again) rest = std::min(2 * rest, kLongestRest);
      if (resting_.empty()) next_try = std::chrono::steady_clock::now() + rest;
      if (!rest_failing()) bell_.wait(rest);
    }
  }
}

bool Upkeeper::has_new_violation() const {
  const store::SnapshotPtr now = connection_->storage().lease({}).snapshot;
  return connection_->refresh_scope &&
         std::ranges::any_of(connection_->refresh_scope->tests, [&](store::ObjectId id) {
           const store::ObjectPtr test = now->objects.find(id);
           return test && !test->progress.error.empty();
         });
}

bool Upkeeper::rest_failing() {
  const store::SnapshotPtr now = connection_->storage().lease({}).snapshot;
  std::vector<store::ObjectId> causes;
  for (const auto& [id, object] : now->objects) {
    if (!object->progress.error.empty() && !orphans_.contains(id)) causes.push_back(id);
  }
  const std::size_t before = resting_.size();
  // A test that rested alone would let bad rows through, so all that it reads rests too.
  for (std::set<store::ObjectId> unchecked; !causes.empty();) {
    std::vector<store::ObjectId> above;
    for (const store::ObjectId id : now->objects.downstream_of(std::exchange(causes, {}))) {
      resting_.insert(id);
      if (now->objects.find(id)->kind().severity() == store::Severity::kError && !orphans_.contains(id))
        above.push_back(id);
    }
    while (!above.empty()) {
      const store::ObjectPtr object = now->objects.find(above.back());
      above.pop_back();
      if (!object || object->category() > store::Category::kSqlView || !unchecked.insert(object->id).second)
        continue;
      causes.push_back(object->id);
      std::ranges::copy(object->definition->dependencies, std::back_inserter(above));
    }
  }
  return resting_.size() > before;
}

void Upkeeper::stop() {
  is_stopping_ = true;
  bell_.ring();
}

}  // namespace deltaic::server
