#pragma once

#include "connectors/contract/block.hpp"
#include "connectors/contract/settings.hpp"
#include "connectors/contract/surroundings.hpp"

namespace deltaic::connectors {

/// The files whose earlier text no longer counts. What they hold now, if anything, comes in later blocks.
struct ReplacedFiles {
  /// Those whose rows go, and those whose rejects do.
  store::FileSet rows;
  store::FileSet rejects;
};

/// Where a source's records come from. Threads may take turns with one. Its failures are `InputError`s, after
/// which it must be opened again.
class Input {
 public:
  struct Backlog {
    /// How much there is before the end that `look` found.
    std::uint64_t bytes = 0;
    std::uint64_t messages = 0;
    /// Nothing can ever come after that end.
    bool is_last = false;
  };

  virtual ~Input() = default;

  /// Finds the present end.
  virtual void look() = 0;
  /// What the looks since the last call have found.
  virtual ReplacedFiles take_replaced_files() { return {}; }
  /// Has every file count as replaced, and looks again.
  virtual void start_over() {}
  /// The next records before that end, of about this many bytes. There may be none in a block.
  virtual std::optional<Block> read(std::size_t bytes) = 0;
  /// Whether the blocks since the last call may lack deletes that the input no longer has. A key is then gone
  /// if the input, read from its start, has no message with it. Call it before `bookmark`.
  virtual bool may_have_missed_deletes() { return false; }
  /// Whether the blocks so far end with a whole change, so that a bookmark may be taken before the end.
  virtual bool is_at_a_commit() const { return true; }
  /// The place after the blocks given so far. It first checks that they came from where they seemed to.
  virtual std::string bookmark() = 0;

  virtual Backlog backlog() const = 0;
  /// Shows the first unread records of each file that is to be read, in order, without taking them. The block
  /// has none if they cannot be read. It shows nothing unless there are several files.
  virtual void peek(const std::function<void(const Block&)>& /*visit*/) {}
  /// Whether reading from the start would give every record before the bookmark again. False if unknown.
  virtual bool can_repeat() { return false; }

  // For a source whose shards read side by side. The head's input only looks.

  /// Divides a bounded part of what there is to read. A shard that gets nothing has an empty text.
  virtual std::vector<std::string> deal(std::size_t /*shards*/) { return {}; }
  /// In place of `look`: it is to read just that.
  virtual void take_deal(const std::string& /*deal*/) {}
  /// Moves on to the bookmark that a shard has reached with its deal.
  virtual void collect(std::size_t /*shard*/, const std::string& /*bookmark*/) {}

  virtual std::size_t partitions() const { return 1; }
  /// Whether it had nothing more at the last look, not even behind an open transaction.
  virtual bool is_drained(std::size_t /*partition*/) const { return backlog().bytes == 0; }
};

}  // namespace deltaic::connectors
