#include "store/catalog/journal.hpp"

#include <unordered_set>

#include "base/sizes.hpp"
#include "deltaic/error.hpp"

namespace deltaic::store {
namespace {

template <class Items>
void append_all(Items& items, const Items& more) {
  items.insert(items.end(), more.begin(), more.end());
}

/// One commit for several. No reader can have seen an inline blob that came and went among them.
Commit combined(const std::vector<const Commit*>& commits) {
  Commit all{.after = commits.back()->after, .next_blob_id = commits.back()->next_blob_id};
  all.garbage.sequence = all.after->sequence;
  for (const Commit* commit : commits) {
    append_all(all.changes, commit->changes);
    append_all(all.rewritten_changes, commit->rewritten_changes);
    append_all(all.new_blobs, commit->new_blobs);
    append_all(all.garbage.blobs, commit->garbage.blobs);
    append_all(all.garbage.history, commit->garbage.history);
    append_all(all.refreshes, commit->refreshes);
  }
  std::unordered_set<std::uint64_t> gone;
  for (const BlobRef& blob : all.garbage.blobs) {
    if (blob.kind == BlobKind::kInline) gone.insert(blob.id);
  }
  std::unordered_set<std::uint64_t> unwritten;
  std::erase_if(all.new_blobs, [&](const BlobPtr& blob) {
    return gone.contains(blob->ref().id) && unwritten.insert(blob->ref().id).second;
  });
  std::erase_if(all.garbage.blobs, [&](const BlobRef& blob) { return unwritten.contains(blob.id); });
  return all;
}

}  // namespace

void Journal::attach(Catalog& catalog, LockFile& lock) {
  const std::lock_guard guard(mutex_);
  catalog_ = &catalog;
  lock_file_ = &lock;
}

void Journal::load_newest() {
  SnapshotPtr newest = catalog_->load(lease(false).snapshot);
  const std::lock_guard lock(mutex_);
  durable_.swap(newest);
}

void Journal::set_writer(bool is_writer) {
  std::deque<Garbage> garbage = is_writer ? catalog_->garbage() : std::deque<Garbage>();
  const std::lock_guard lock(mutex_);
  for (auto& [sequence, holders] : leases_) {
    if (!is_writer && !std::exchange(holders.is_in_lock_file, true)) lock_file_->begin_lease(sequence);
  }
  garbage_ = std::move(garbage);
  is_writer_ = is_writer;
}

Journal::Lease Journal::lease(bool staged) {
  std::unique_lock lock(mutex_);
  const Ticket ticket = staged && !staged_.empty() ? staged_.back() : nullptr;
  const SnapshotPtr snapshot = ticket ? ticket->commit.after : durable_;
  const std::uint64_t sequence = snapshot->sequence;
  const auto known = leases_.find(sequence);
  const bool locks =
      lock_file_ != nullptr && !is_writer_ && (known == leases_.end() || !known->second.is_in_lock_file);
  if (locks) lock_file_->begin_lease(sequence);
  Holders& holders = leases_[sequence];
  holders = {holders.count + 1, holders.is_in_lock_file || locks};
  lock.unlock();
  return {snapshot, ticket, {this, [sequence](Journal* journal) { journal->end_lease(sequence); }}};
}

void Journal::end_lease(std::uint64_t sequence) {
  const std::lock_guard lock(mutex_);
  const auto lease = leases_.find(sequence);
  if (--lease->second.count > 0) return;
  if (lease->second.is_in_lock_file) lock_file_->end_lease(sequence);
  leases_.erase(lease);
}

bool Journal::is_newest(const Lease& lease) {
  const std::lock_guard lock(mutex_);
  if (lease.ticket && lease.ticket->failure) std::rethrow_exception(lease.ticket->failure);
  return lease.snapshot->sequence == (staged_.empty() ? durable_ : staged_.back()->commit.after)->sequence;
}

Journal::Ticket Journal::stage(const Lease& base, Commit commit) {
  try {
    blobs_.make_durable(commit.new_blobs);
  } catch (...) {
    is_in_doubt_ = true;
    throw;
  }
  const std::lock_guard lock(mutex_);
  if (base.ticket && base.ticket->failure) std::rethrow_exception(base.ticket->failure);
  for (const BlobPtr& blob : commit.new_blobs) {
    blob->mark_committed();
    blobs_.remember(blob);
  }
  return staged_.emplace_back(std::make_shared<Staged>(Staged{std::move(commit)}));
}

void Journal::await(const Ticket& ticket) {
  if (!ticket) return;
  std::unique_lock lock(mutex_);
  wait_until_over(ticket, lock);
  if (ticket->failure) std::rethrow_exception(ticket->failure);
}

void Journal::drain() {
  std::unique_lock lock(mutex_);
  if (!staged_.empty()) wait_until_over(Ticket(staged_.back()), lock);
}

void Journal::wait_until_over(const Ticket& ticket, std::unique_lock<std::mutex>& lock) {
  written_.wait(lock, [&] { return ticket->is_over || !is_writing_; });
  if (ticket->is_over) return;
  is_writing_ = true;
  try {
    write_staged(lock);
  } catch (...) {
    if (!lock) lock.lock();
    fail_staged(std::current_exception());
  }
  is_writing_ = false;
  written_.notify_all();
}

void Journal::write_staged(std::unique_lock<std::mutex>& lock) {
  const std::vector<Ticket> group = staged_;
  const SnapshotPtr before = durable_;
  lock.unlock();
  std::vector<const Commit*> commits;
  for (const Ticket& ticket : group) commits.push_back(&ticket->commit);
  const auto several = group.size() > 1 ? std::optional(combined(commits)) : std::nullopt;
  const Commit& commit = several ? *several : *commits.front();
  const std::vector<Garbage> collected = collectable_garbage();
  catalog_->commit(*before, commit, collected, is_in_doubt_);
  remove_files(collected);

  lock.lock();
  garbage_.erase(garbage_.begin(), garbage_.begin() + std::ssize(collected));
  if (!commit.garbage.empty()) garbage_.push_back(commit.garbage);
  durable_ = commit.after;
  // This wakes those who watch the file, so they must find the commit.
  lock_file_->note_commit(commit.after->sequence);
  staged_.erase(staged_.begin(), staged_.begin() + std::ssize(group));
  for (const Ticket& ticket : group) ticket->is_over = true;
}

void Journal::fail_staged(const std::exception_ptr& failure) {
  for (const Ticket& ticket : std::exchange(staged_, {})) {
    // If the commit did reach the disk, it needs its files. If not, the next writer removes them.
    for (const BlobPtr& blob : ticket->commit.new_blobs) blob->mark_committed(is_in_doubt_);
    ticket->is_over = true;
    ticket->failure = failure;
  }
}

std::vector<Change> Journal::staged_changes(ObjectId object, std::uint64_t from, std::uint64_t to) {
  std::vector<Change> changes;
  const std::lock_guard lock(mutex_);
  for (const Ticket& ticket : staged_) {
    for (const auto& [owner, change] : ticket->commit.changes) {
      const std::uint64_t start = change.start.changed_rows;
      if (owner == object && start >= from && start < to) changes.push_back(change);
    }
  }
  return changes;
}

void Journal::visit_changes(ObjectId object, std::uint64_t from, std::uint64_t to,
                            const ChangeVisitor& visit) {
  if (from >= to) return;
  const std::vector<Change> staged = staged_changes(object, from, to);
  bool goes_on = true;
  catalog_->visit_changes(object, from, staged.empty() ? to : staged.front().start.changed_rows,
                          [&](const Change& change) { return goes_on = visit(change); });
  for (const Change& change : staged) goes_on = goes_on && visit(change);
}

void Journal::visit_changes_backwards(ObjectId object, std::uint64_t from, std::uint64_t to,
                                      const ChangeVisitor& visit) {
  if (from >= to) return;
  const std::vector<Change> staged = staged_changes(object, from, to);
  if (!std::all_of(staged.rbegin(), staged.rend(), visit)) return;
  catalog_->visit_changes_backwards(object, from, staged.empty() ? to : staged.front().start.changed_rows,
                                    visit);
}

std::uint64_t Journal::oldest_own_lease() const {
  return std::min(durable_->sequence, leases_.empty() ? UINT64_MAX : leases_.begin()->first);
}

bool Journal::has_older_readers() {
  const std::lock_guard lock(mutex_);
  return lock_file_->oldest_lease(oldest_own_lease()) < durable_->sequence;
}

bool Journal::hasten_collection() {
  const std::lock_guard lock(mutex_);
  return collects_next_ =
             !garbage_.empty() && garbage_.front().sequence <= lock_file_->oldest_lease(oldest_own_lease());
}

std::vector<Garbage> Journal::collectable_garbage() {
  // Removing rows makes SQLite write several more pages, so those of small commits go together.
  constexpr std::size_t kCommitsTogether = 32;
  const auto is_large = [](const Garbage& garbage) {
    return std::ranges::any_of(garbage.blobs, [](const BlobRef& blob) {
      return blob.kind != BlobKind::kInline || blob.size > Blob::kPageBytes;
    });
  };
  std::vector<Garbage> collectable;
  const std::lock_guard lock(mutex_);
  const bool is_due = std::exchange(collects_next_, false) || garbage_.size() >= kCommitsTogether ||
                      std::ranges::any_of(garbage_, is_large);
  const std::uint64_t ours = oldest_own_lease();
  if (!is_due || garbage_.empty() || garbage_.front().sequence > ours) return collectable;
  const std::uint64_t oldest_lease = lock_file_->oldest_lease(ours);
  // Whoever has a lease on a shard may read the commit before, as the head can be one behind.
  const std::uint64_t behind = durable_->epoch != 0 ? 1 : 0;
  for (const Garbage& garbage : garbage_) {
    if (garbage.sequence + behind > oldest_lease) break;
    collectable.push_back(garbage);
  }
  return collectable;
}

void Journal::finish_removing() {
  if (removing_.valid()) removing_.get();
}

void Journal::remove_files(const std::vector<Garbage>& collected) {
  std::vector<std::filesystem::path> paths;
  std::uint64_t bytes = 0;
  for (const Garbage& garbage : collected) {
    for (const BlobRef& blob : garbage.blobs) {
      if (blob.kind == BlobKind::kInline) continue;
      paths.push_back(blobs_.path_of(blob));
      bytes += blob.size;
    }
  }
  const auto remove = [&files = blobs_.files(), paths = std::move(paths)] {
    for (const std::filesystem::path& path : paths) {
      try {
        files.remove(path);
      } catch (const StoreError&) {
        // The commit stands, and the next writer removes the file as an orphan.
        continue;
      }
    }
  };
  if (bytes <= sizes().bytes_removed_in_commit) return remove();
  finish_removing();
  removing_ = std::async(std::launch::async | std::launch::deferred, remove);
}

}  // namespace deltaic::store
