#pragma once

#include "store/catalog/storage.hpp"
#include "store/upkeep/background_upkeep.hpp"
#include "store/upkeep/history.hpp"

namespace deltaic::store {

/// Turns transactions into commits. Each object that changed pays a bounded slice of its own upkeep then: its
/// segments are compacted, its runs merged and its history trimmed. Only whoever has the turn may call it.
class Committer {
 public:
  explicit Committer(Storage& storage) : storage_(storage) {}

  /// The transaction is then used up. Give up the turn, and `await` the ticket.
  Journal::Ticket stage(Transaction& transaction, std::span<const RewrittenChange> rewritten = {});

  /// Commits the merges that are running, and removes the garbage that no reader needs. Call it between
  /// transactions.
  void settle(Client& client);
  /// Waits for the merges that are running, and drops their results.
  void abandon_merges() { background_ = {}; }

 private:
  Storage& storage_;
  BackgroundUpkeep background_;
};

}  // namespace deltaic::store
