// A shard's side of the protocol: its store, the states that the head still knows, and its jobs.
#include "deltaic/shards.hpp"
#include "shards/errand.hpp"
#include "shards/query_parts.hpp"
#include "sql/errors.hpp"
#include "sql/table_expressions.hpp"
#include "store/rows/shards.hpp"
#include "store/upkeep/committer.hpp"

namespace deltaic {
namespace shards {
namespace {

/// The process that had the folder may still be ending.
constexpr std::chrono::seconds kPatienceWithLock{20};
/// Each term has its own blob ids, so that an old writer's files meet no other's.
constexpr int kBlobIdBitsOfATerm = 32;

struct LostState : StoreError {
  using StoreError::StoreError;
};

Errand begin(Task task, Scene scene, std::string_view bytes) {
  store::RecordReader opening(bytes);
  const auto at_once = [&](auto work) -> Errand {
    return [=](store::RecordReader&, bool, store::RecordWriter& answer) mutable {
      work(scene, opening, answer);
    };
  };
  switch (task) {
    case Task::kDefine:
      return at_once(define);
    case Task::kWrite:
      return begin_write(scene, opening);
    case Task::kRead:
      return at_once(read_rows);
    case Task::kFetch:
      return at_once(fetch_rows);
    case Task::kSample:
      return at_once(sample_rows);
    case Task::kCountValues:
      return at_once(count_values);
    case Task::kSteps:
      return begin_steps(scene, opening);
    case Task::kRunOnce:
      return begin_run_once(scene, opening);
    case Task::kReadSource:
      return begin_read_source(scene, opening);
    case Task::kVerify:
      return at_once(verify_shard);
    case Task::kCompact:
      return at_once(compact_shard);
    case Task::kBackUp:
      return at_once(back_up_shard);
    case Task::kTakeOver:
      return begin_take_over(scene, opening);
    case Task::kHold:
      return [](store::RecordReader&, bool, store::RecordWriter&) {};
  }
  throw StoreError("the head has asked for an unknown task");
}

void add_shares(const store::Snapshot& before, const store::Snapshot& after, Answer& answer) {
  after.objects.for_each_change(before.objects, [&](const store::ObjectPtr&, const store::ObjectPtr& now) {
    if (!now || store::is_copied(*now->definition)) return;
    const store::Contents& contents = now->contents;
    answer.shares.emplace_back(now->id, store::Share{contents.rows, contents.position, contents.history_start,
                                                     store::Footprint(*now)});
  });
}

void start_history_at(store::Transaction& transaction, store::ObjectId id, const store::Position& start) {
  const store::ObjectPtr object = transaction.find(id);
  if (object && start.changed_rows > object->contents.history_start.changed_rows)
    transaction.edit_contents(id, [&](store::Contents& contents) { contents.history_start = start; });
}

/// The head has the history that users see of a copied table. The copy keeps only what its views have yet to
/// read.
void trim_copies(store::Transaction& transaction) {
  transaction.objects().for_each_change(
      transaction.base().objects, [&](const store::ObjectPtr& old, const store::ObjectPtr& now) {
        if (!old || !now || !store::is_copied(*now->definition)) return;
        store::Position start = old->contents.position;
        for (const store::ObjectPtr& reader : transaction.readers_of(now->id)) {
          for (const store::InputCursor& cursor : reader->progress.cursors) {
            if (cursor.input == now->id && cursor.position.changed_rows < start.changed_rows)
              start = cursor.position;
          }
        }
        start_history_at(transaction, now->id, start);
      });
}

/// The store of one shard.
class OpenShard {
 public:
  OpenShard(const Common& common, const Request& request)
      : storage_(folder_of_shard(common.store, request.shard), *duckdb_) {
    register_query_parts(*duckdb_);
    storage_.own_shard = {common.shards, request.shard};
    client_.bind_key = std::bind_front(sql::bind_key, std::ref(place_.session));
    client_.clock = [this] { return place_.now; };
    storage_.turns().take(client_);
  }
  OpenShard(const OpenShard&) = delete;
  OpenShard& operator=(const OpenShard&) = delete;
  ~OpenShard() { committer_.abandon_merges(); }

  /// After a failed sync it must be opened again, and so must a folder that was replaced.
  bool is_sound() { return storage_.is_sound(); }

  void interrupt() {
    client_.is_interrupted = true;
    place_.session.interrupt();
  }

  void handle(const Common& common, const Request& request, const std::vector<std::string_view>& parcels,
              Answer& answer, std::vector<std::string>& sent) {
    client_.is_interrupted = false;
    place_.session.clear_interrupt();
    std::erase_if(jobs_,
                  [&](const auto& job) { return std::ranges::count(common.live_jobs, job.first) == 0; });
    std::erase_if(states_, [&](const auto& state) {
      return std::ranges::count(request.live_epochs, state.first) == 0;
    });
    if (common.verb == Verb::kResign) return resign();
    if (request.committed != 0 && storage_.lease(client_).snapshot->sequence == 0) {
      throw StoreError("there is no store in " + storage_.folder().string() +
                       " on any node that is up; bring its node back, or restore the store from a backup");
    }
    if (common.term != 0) prepare_to_write(common.term, request.committed);
    if (common.verb == Verb::kCommit) return commit(request, answer);

    // A job that fails is over.
    auto held = jobs_.extract(common.job);
    if (!held && !request.begins) throw LostState("was started again in the middle of its work");
    std::unique_ptr<Running> job = request.begins
                                       ? std::make_unique<Running>(*this, state_at(request.from), common)
                                       : std::move(held.mapped());
    place_.session.show(&job->transaction);
    const std::shared_ptr<void> showing(nullptr, [&](void*) { place_.session.show(nullptr); });
    job->transaction.start_reading();
    if (request.begins)
      job->errand = begin(common.task, {place_, job->transaction, job->post}, common.opening);
    job->post.open(request.parcel);
    for (const std::string_view parcel : parcels) job->post.open(parcel);
    store::RecordReader body(common.body);
    store::RecordWriter out;
    job->errand(body, common.is_last, out);
    job->transaction.check_reads();

    answer.body = out.finish();
    answer.parcel = job->post.seal(job->post.head());
    for (std::size_t shard = 0; shard < common.shards; ++shard) sent.push_back(job->post.seal(shard));
    if (!common.is_last) return static_cast<void>(jobs_.emplace(common.job, std::move(job)));
    if (common.term == 0) return;
    add_shares(*job->start, *job->transaction.savepoint(), answer);
    states_[request.next] = {job->transaction.lease(), job->transaction.savepoint()};
  }

 private:
  struct State {
    /// Of the commit that it is, or that it builds on.
    store::Journal::Lease lease;
    store::SnapshotPtr snapshot;
  };

  struct Running {
    Running(OpenShard& shard, const State& state, const Common& common)
        : start(state.snapshot),
          transaction(shard.storage_, shard.client_, state.lease),
          post(shard.storage_.own_shard, common.sole) {
      transaction.roll_back_to(start);
      if (common.term != 0) transaction.prepare_to_write();
    }

    store::SnapshotPtr start;
    store::Transaction transaction;
    store::Post post;
    Errand errand;
  };

  const State& state_at(Epoch epoch) {
    if (const auto known = states_.find(epoch); known != states_.end()) return known->second;
    const auto lease = lease_at(storage_, client_, epoch);
    if (!lease)
      throw LostState(
          "no longer has the state that this transaction saw, as it was started again, another process has "
          "written, or its folder is not the one that the head left");
    return states_[epoch] = {*lease, lease->snapshot};
  }

  void prepare_to_write(std::uint64_t term, Epoch committed) {
    const auto refuse_if_old = [&] {
      if (storage_.catalog() != nullptr && term < storage_.catalog()->term())
        throw StoreError(storage_.folder().string() + " has a later writer, so this one is fenced off");
    };
    refuse_if_old();
    storage_.become_writer(client_);
    if (term != term_) {
      refuse_if_old();
      storage_.catalog()->begin_term(term, storage_.journal().doubt());
      term_ = term;
    }
    if (storage_.lease(client_).snapshot->epoch != committed) {
      if (!lease_at(storage_, client_, committed)) {
        throw StoreError(storage_.folder().string() +
                         " is not as the head left it, so one of the two is an older copy; restore the store "
                         "from a backup");
      }
      forget_uncommitted();
      storage_.go_back();
    }
    store::BlobFolder& blobs = storage_.blobs();
    if (blobs.next_id() < term << kBlobIdBitsOfATerm) blobs.set_next_id(term << kBlobIdBitsOfATerm);
    const store::Journal::Lease newest = storage_.lease(client_);
    states_[committed] = {newest, newest.snapshot};
  }

  void commit(const Request& request, Answer& answer) {
    const State state = state_at(request.from);
    store::Transaction transaction(storage_, client_, state.lease);
    transaction.roll_back_to(state.snapshot);
    place_.session.show(&transaction);
    const std::shared_ptr<void> showing(nullptr, [&](void*) { place_.session.show(nullptr); });
    for (store::RecordReader starts(request.parcel); !starts.at_end();) {
      const store::ObjectId id = starts.number();
      start_history_at(transaction, id, read_position(starts));
    }
    trim_copies(transaction);
    const auto rewritten = std::exchange(place_.is_compacting, false)
                               ? store::rewrite_without_dropped_columns(transaction)
                               : std::vector<store::RewrittenChange>();
    auto named = std::make_shared<store::Snapshot>(*transaction.savepoint());
    named->epoch = request.from;
    transaction.roll_back_to(std::move(named));
    storage_.journal().await(committer_.stage(transaction, rewritten));
    const store::Journal::Lease newest = storage_.lease(client_);
    add_shares(transaction.base(), *newest.snapshot, answer);
    states_[request.from] = {newest, newest.snapshot};
  }

  void forget_uncommitted() {
    std::erase_if(jobs_, [](const auto& job) { return job.second->transaction.is_writing(); });
    std::erase_if(states_,
                  [](const auto& state) { return state.second.snapshot != state.second.lease.snapshot; });
    place_.programs.clear();
    committer_.abandon_merges();
  }

  void resign() {
    if (!storage_.journal().is_writer()) return;
    forget_uncommitted();
    place_.sources.clear();
    storage_.resign();
  }

  duckdb::shared_ptr<duckdb::DatabaseInstance> duckdb_ = sql::start_instance();
  store::Storage storage_;
  store::Committer committer_{storage_};
  store::Client client_{.timeout = kPatienceWithLock};
  Workplace place_{*duckdb_};
  std::uint64_t term_ = 0;
  std::map<Epoch, State> states_;
  std::map<std::uint64_t, std::unique_ptr<Running>> jobs_;
};

}  // namespace

std::optional<store::Journal::Lease> lease_at(store::Storage& storage, const store::Client& client,
                                              Epoch epoch) {
  store::Journal::Lease lease = storage.lease(client);
  if (lease.snapshot->epoch == epoch) return lease;
  lease.snapshot = storage.catalog() != nullptr ? storage.catalog()->before_epoch(*lease.snapshot) : nullptr;
  return lease.snapshot && lease.snapshot->epoch == epoch ? std::optional(lease) : std::nullopt;
}

}  // namespace shards

class Shard::Impl {
 public:
  /// Held while `open` gets a value, and by other threads that use it.
  std::mutex opening;
  std::optional<shards::OpenShard> open;
};

Shard::Shard() : impl_(std::make_unique<Impl>()) {}

Shard::~Shard() = default;

void Shard::interrupt() {
  const std::lock_guard lock(impl_->opening);
  if (impl_->open) impl_->open->interrupt();
}

Shard::Reply Shard::handle(std::string_view common_bytes, std::string_view request_bytes,
                           const std::vector<std::string_view>& parcels) {
  shards::Answer answer;
  Reply reply;
  try {
    try {
      const auto common = shards::Common::decode(common_bytes);
      const auto request = shards::Request::decode(request_bytes);
      if (!impl_->open || !impl_->open->is_sound()) {
        const std::lock_guard lock(impl_->opening);
        impl_->open.emplace(common, request);
      }
      impl_->open.value().handle(common, request, parcels, answer, reply.parcels);
    } catch (const shards::LostState&) {
      answer.has_lost_state = true;
      throw;
    } catch (...) {
      sql::rethrow_current();
    }
  } catch (const Error& error) {
    answer = {sql::class_name(error), error.what(), answer.has_lost_state};
  }
  reply.answer = answer.encode();
  return reply;
}

}  // namespace deltaic
