#include "operators/group.hpp"

namespace deltaic::operators {

namespace {

MemoryBudget& memory_for(const Index& change) {
  return change.runs.empty() ? MemoryBudget::unlimited() : change.runs.front()->blob->space().memory();
}

}  // namespace

Group::Group(const Revision& revision, const Layout& layout, HashRange range)
    : layout_(layout),
      last_hash_(range.last),
      stored_(revision.before),
      pending_(revision.change),
      changes_(&memory_for(revision.change)) {
  pending_.seek(range.first);
  stored_.expect(revision.change);
}

bool Group::enter_next() {
  if (!has_pending()) return false;
  enter({pending_.entry().hash, layout_.key(pending_.entry().bytes)});
  return true;
}

bool Group::enter_next(Group& left, Group& right) {
  const bool left_first = !right.has_pending() ||
                          (left.has_pending() && compare(left.pending_.entry(), right.pending_.entry()) < 0);
  Group& first = left_first ? left : right;
  if (!first.enter_next()) return false;
  (left_first ? right : left).enter(first.key_);
  return true;
}

bool Group::skip_unmatched(Group& left, Group& right) {
  while (left.has_pending() && right.has_pending()) {
    const std::uint32_t hash = std::max(left.pending_.entry().hash, right.pending_.entry().hash);
    Cursor& behind = left.pending_.entry().hash < hash ? left.pending_ : right.pending_;
    if (behind.entry().hash == hash) return true;
    behind.next();
    if (behind.valid() && behind.entry().hash < hash) behind.seek(hash);
  }
  return false;
}

void Group::gather_changes() {
  changes_.clear();
  for (; pending_.valid(); pending_.next()) {
    const Entry& entry = pending_.entry();
    if (entry.hash != key_.hash || !starts_with_bytes(entry.bytes, key_.bytes)) break;
    if (changes_.size() < most_changes_) changes_.push_back(entry);
  }
}

Row Group::resolve(const Entry& change) {
  const Weight before = stored_.weight_of(change.hash, change.bytes);
  return {change.bytes, before, before + change.weight};
}

void Group::seek(std::string_view from) {
  stored_.seek_key(key_.hash, key_.bytes, from);
  const auto is_before = [&](const Entry& change) { return compare_bytes(change.bytes, from) < 0; };
  next_change_ =
      from.size() == key_.bytes.size()
          ? 0
          : static_cast<std::size_t>(std::ranges::partition_point(changes_, is_before) - changes_.begin());
  next();
}

void Group::seek_past(const std::function<bool(std::string_view)>& before) {
  stored_.seek_key_past(key_.hash, key_.bytes, before);
  next_change_ = static_cast<std::size_t>(
      std::ranges::partition_point(changes_, std::cref(before), &Entry::bytes) - changes_.begin());
  next();
}

void Group::next() {
  const bool has_change = next_change_ < changes_.size();
  valid_ = has_change || stored_.valid();
  if (!valid_) return;
  int order = has_change ? 1 : -1;
  if (has_change && stored_.valid())
    order = compare_bytes(stored_.entry().bytes, changes_[next_change_].bytes);
  row_ = {};
  if (order <= 0) {
    row_ = {stored_.entry().bytes, stored_.entry().weight, stored_.entry().weight};
    stored_.next();
  }
  if (order >= 0) {
    row_.bytes = changes_[next_change_].bytes;
    row_.after += changes_[next_change_++].weight;
  }
}

}  // namespace deltaic::operators
