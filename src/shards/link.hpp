// The head's side of the protocol.
#pragma once

#include "deltaic/shards.hpp"
#include "shards/protocol.hpp"
#include "store/rows/post.hpp"

namespace deltaic::shards {

/// Ends the `StoreError` of work that has lost a shard, or a shard's state.
inline constexpr const char* kRunItAgain =
    "; the work that it had a part in is not committed, so run it again";

/// One store's way to its shards. Safe from any thread; their rounds take turns.
class Link {
 public:
  explicit Link(store::Storage& storage) : storage_(storage) {}

  /// Gives the store this many shards that have nothing, in place of any others.
  void start_anew(store::Transaction& transaction, std::size_t shards);

  /// The objects whose definitions and copies the shards have in this transaction.
  store::Objects sent(const store::Transaction& transaction);
  /// Call after jobs have brought those up to date.
  void note_sent(const store::Transaction& transaction);

  /// Makes the shards' part durable. The head's commit must be next.
  void commit(store::Transaction& transaction);
  /// Has the shards let another process write.
  void resign(const store::Transaction& transaction);

 private:
  friend class Job;

  /// What goes with one value of the note.
  struct State {
    std::weak_ptr<const store::Definition> note;
    Epochs epochs;
    /// Absent once it is committed.
    std::optional<store::Objects> sent;
  };
  struct Round {
    Common common;
    std::vector<Request> requests;
    std::vector<std::vector<Cluster::Parcel>> parcels;
    /// It starts from the states alone, so a new process can take a lost one's place.
    bool can_repeat = false;
    bool writes = false;
  };
  struct Replies {
    std::vector<Answer> answers;
    /// By the shard that they are for.
    std::vector<std::vector<Cluster::Parcel>> parcels;
  };

  Replies run(const store::Transaction& transaction, Round round);
  std::vector<Cluster::Reply> call(const store::Transaction& transaction, Round& round);
  Epochs committed_epochs(const store::Transaction& transaction) const;
  void set_epochs(store::Transaction& transaction, const Epochs& epochs, store::Objects sent);
  /// The caller holds `states_mutex_`.
  State& state_of(const store::ObjectPtr& note);

  store::Storage& storage_;
  /// Held for a round.
  std::mutex calling_;
  std::unique_ptr<Cluster> cluster_;
  /// Zero until it writes, and again after a loss.
  std::uint64_t term_ = 0;

  std::mutex states_mutex_;
  std::vector<State> states_;
  /// Each with the states that it will end in, if it writes.
  std::map<std::uint64_t, Epochs> live_jobs_;
  /// That of the commit on which `start_anew` has built.
  std::optional<std::uint64_t> blank_sequence_;
};

/// One piece of work on the shards, as they are in a transaction when it starts. For one thread at a time.
class Job {
 public:
  /// With a `sole` shard, that one stands for them all.
  Job(Link& link, const store::Transaction& transaction, Task task, std::string opening,
      std::optional<std::size_t> sole = {});
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  /// Call before the first round. After the last, the transaction has the shards' new states.
  void let_write(store::Transaction& transaction);

  /// The head's.
  const std::shared_ptr<store::Post>& post() const { return post_; }
  /// The shards that have had a round, or have letters waiting.
  std::vector<std::size_t> involved() const;

  /// Gives each of these shards the letters for it, and returns their answers.
  std::vector<std::string> round(const std::vector<std::size_t>& shards, bool is_last,
                                 std::string_view body = {});
  /// The same for all.
  std::vector<std::string> round(bool is_last, std::string_view body = {}) {
    return round(post_->shards(), is_last, body);
  }

 private:
  void take_over(const std::vector<std::size_t>& shards, const std::vector<Answer>& answers);

  Link& link_;
  const store::Transaction& transaction_;
  store::Transaction* writing_ = nullptr;
  /// It keeps the shards from forgetting the states that the job started from.
  store::ObjectPtr note_;
  Epochs from_;
  Epochs next_;
  Common common_;
  std::string opening_;
  std::shared_ptr<store::Post> post_;
  std::vector<bool> has_begun_;
  std::vector<std::vector<Cluster::Parcel>> parcels_;
};

}  // namespace deltaic::shards
