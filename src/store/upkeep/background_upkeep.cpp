#include "store/upkeep/background_upkeep.hpp"

namespace deltaic::store {

void BackgroundUpkeep::install_finished(Snapshot& snapshot) {
  deferred_.clear();
  running_.remove_if([&](Merge& merge) {
    if (merge.result.wait_for(std::chrono::seconds(0)) == std::future_status::timeout) return false;
    Install install;
    try {
      install = merge.result.get();
    } catch (const std::exception&) {
      has_failed_ = true;
      return true;
    }
    if (const ObjectPtr found = snapshot.objects.find(merge.object)) {
      auto object = std::make_shared<Object>(*found);
      install(*object);
      snapshot.objects.put(object);
    }
    return true;
  });
}

void BackgroundUpkeep::defer(Object& object, BlobPtr last_input, Work work) {
  if (!has_failed_) return deferred_.push_back({object.id, std::move(last_input), std::move(work)});
  work()(object);
  has_failed_ = false;
}

void BackgroundUpkeep::start_deferred() {
  // Where no thread can be had, a merge runs when it is installed.
  for (Merge& merge : deferred_)
    merge.result = std::async(std::launch::async | std::launch::deferred, std::move(merge.work));
  running_.splice(running_.end(), deferred_);
}

bool BackgroundUpkeep::ends_a_merge(const BlobPtr& blob) const {
  return std::ranges::count(running_, blob, &Merge::last_input) > 0;
}

bool BackgroundUpkeep::wait() {
  for (const Merge& merge : running_) merge.result.wait();
  return !running_.empty();
}

}  // namespace deltaic::store
