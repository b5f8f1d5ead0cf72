#include "database/insert_line.hpp"

namespace deltaic::database {

bool InsertLine::join(Place& place) {
  using enum Place::State;
  // A longer wait is left to the turns, which heed timeouts and interrupts.
  constexpr std::chrono::milliseconds kLongestWait{20};
  std::unique_lock lock(mutex_);
  waiting_.push_back(&place);
  if (waiting_.size() == 1) {
    // Two groups of a size keep the disk and a core busy, and many small ones would only cost more.
    place.woken.wait_for(lock, kLongestWait, [&] { return waiting_.size() >= taken_; });
    return true;
  }
  if (waiting_.size() == taken_) waiting_.front()->woken.notify_one();
  const auto is_dismissed = [&] { return place.state == kIsDone || place.state == kGoesAlone; };
  if (!place.woken.wait_for(lock, kLongestWait, is_dismissed) && place.state == kWaits) {
    std::erase(waiting_, &place);
    place.state = kGoesAlone;
  }
  place.woken.wait(lock, is_dismissed);
  return false;
}

InsertLine::Group InsertLine::take() {
  const std::scoped_lock lock(mutex_);
  for (Place* place : waiting_) place->state = Place::State::kIsTaken;
  taken_ += waiting_.size();
  return std::exchange(waiting_, {});
}

void InsertLine::dismiss(const Group& group) {
  for (Place* place : group) {
    const std::scoped_lock lock(mutex_);
    place->state = place->is_in_commit ? Place::State::kIsDone : Place::State::kGoesAlone;
    place->woken.notify_one();
  }
  const std::scoped_lock lock(mutex_);
  taken_ -= group.size();
  if (!waiting_.empty()) waiting_.front()->woken.notify_one();
}

}  // namespace deltaic::database
