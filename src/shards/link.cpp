#include "shards/link.hpp"

#include <random>

#include "base/check.hpp"
#include "sql/errors.hpp"
#include "store/catalog/storage.hpp"
#include "store/rows/row_writer.hpp"

namespace deltaic {
namespace {

MakeCluster& cluster_maker() {
  static MakeCluster maker;
  return maker;
}

}  // namespace

void use_cluster(MakeCluster make) { cluster_maker() = std::move(make); }

}  // namespace deltaic

namespace deltaic::shards {
namespace {

std::uint64_t random_name() {
  thread_local std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>(1, INT64_MAX)(source);
}

/// Notes what the shards now hold of the objects. If it `logs`, their rows have changed by the difference.
void take_shares(store::Transaction& transaction, const std::vector<std::size_t>& shards,
                 const std::vector<Answer>& answers, bool logs) {
  std::map<store::ObjectId, std::map<std::size_t, store::Share>> changed;
  for (std::size_t i = 0; i < shards.size(); ++i) {
    for (const auto& [id, share] : answers[i].shares) changed[id][shards[i]] = share;
  }
  for (const auto& [id, news] : changed) {
    const store::ObjectPtr object = transaction.find(id);
    if (!object || object->contents.shares.empty()) continue;
    std::vector<store::Share> shares = object->contents.shares;
    store::Change change{object->contents.position, object->contents.position};
    for (const auto& [shard, now] : news) {
      const store::Share old = std::exchange(shares[shard], now);
      if (logs || old.position == now.position) shares[shard].history_start = old.history_start;
      if (!logs || old.position == now.position) continue;
      const store::Change::Move& move =
          change.moves.emplace_back(store::Change::Move{shard, old.position, now.position});
      change.end.changed_rows += move.inserted() + move.deleted();
      change.end.next_row_id += move.inserted();
    }
    const auto edit = [&](store::Contents& contents) {
      contents.shares = shares;
      if (!object->is_on_shards()) return;
      contents.rows = 0;
      for (const store::Share& share : shares) contents.rows += share.rows;
    };
    change.moves.empty() ? transaction.edit_contents(id, edit)
                         : store::record_change(transaction, *object, std::move(change), edit);
  }
}

}  // namespace

void Link::start_anew(store::Transaction& transaction, std::size_t shards) {
  transaction.prepare_to_write();
  blank_sequence_ = transaction.base().sequence;
  set_epochs(transaction, Epochs(shards), {});
}

Link::State& Link::state_of(const store::ObjectPtr& note) {
  std::erase_if(states_, [](const State& state) { return state.note.expired(); });
  const auto known =
      std::ranges::find(states_, note->definition, [](const State& state) { return state.note.lock(); });
  return known != states_.end() ? *known : states_.emplace_back(State{note->definition, epochs_in(note)});
}

store::Objects Link::sent(const store::Transaction& transaction) {
  const std::lock_guard lock(states_mutex_);
  return state_of(shards_note(*transaction.savepoint())).sent.value_or(transaction.base().objects);
}

void Link::note_sent(const store::Transaction& transaction) {
  const store::ObjectPtr note = shards_note(*transaction.savepoint());
  store::Objects sent = transaction.savepoint()->objects;
  // A state that held its own note would never go.
  sent.erase(note->id);
  const std::lock_guard lock(states_mutex_);
  state_of(note).sent = std::move(sent);
}

void Link::set_epochs(store::Transaction& transaction, const Epochs& epochs, store::Objects sent) {
  store::RecordWriter out;
  write_numbers(out, epochs);
  transaction.set_note(store::kShardsNote, out.finish());
  const store::ObjectPtr note = shards_note(*transaction.savepoint());
  sent.erase(note->id);
  const std::lock_guard lock(states_mutex_);
  state_of(note).sent = std::move(sent);
}

Epochs Link::committed_epochs(const store::Transaction& transaction) const {
  return blank_sequence_ == transaction.base().sequence ? Epochs(transaction.member().shards)
                                                        : epochs_in(shards_note(transaction.base()));
}

void Link::commit(store::Transaction& transaction) {
  const store::ObjectPtr note = shards_note(*transaction.savepoint());
  const Epochs epochs = epochs_in(note);
  const Epochs committed = committed_epochs(transaction);
  std::vector<std::size_t> shards = store::numbers_below(epochs.size());
  std::erase_if(shards, [&](std::size_t shard) { return epochs[shard] == committed[shard]; });
  if (shards.empty()) return;
  // A shard can go back by only one commit, so the one before must count by now.
  storage_.journal().drain();
  storage_.journal().is_newest(transaction.lease());

  std::vector<store::RecordWriter> starts(epochs.size());
  transaction.objects().for_each_change(
      transaction.base().objects, [&](const auto&, const store::ObjectPtr& now) {
        for (std::size_t shard = 0; now && now->is_on_shards() && shard < epochs.size(); ++shard) {
          starts[shard].number(now->id);
          write_position(starts[shard], now->contents.shares[shard].history_start);
        }
      });
  std::deque<std::string> bodies;
  Round round{
      .common = {Verb::kCommit}, .parcels = {shards.size(), std::vector<Cluster::Parcel>()}, .writes = true};
  for (const std::size_t shard : shards)
    round.requests.push_back(
        {.shard = shard, .from = epochs[shard], .parcel = bodies.emplace_back(starts[shard].finish())});
  take_shares(transaction, shards, run(transaction, std::move(round)).answers, false);
  const std::lock_guard lock(states_mutex_);
  state_of(note).sent.reset();
}

void Link::resign(const store::Transaction& transaction) {
  {
    const std::lock_guard lock(calling_);
    if (!cluster_) return;
    term_ = 0;
  }
  Round round{.common = {Verb::kResign}};
  for (std::size_t shard = 0; shard < transaction.member().shards; ++shard) round.requests.push_back({shard});
  round.parcels.resize(round.requests.size());
  try {
    run(transaction, std::move(round));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a shard that is gone holds no lock.
  }
}

std::vector<Cluster::Reply> Link::call(const store::Transaction& transaction, Round& round) {
  const std::size_t shards = round.common.shards = transaction.member().shards;
  round.common.store = storage_.folder();
  if (!cluster_) {
    if (!cluster_maker())
      throw StoreError(storage_.folder().string() +
                       " has shards, which run on Ray; install the Python package deltaic[ray], and use that "
                       "or its command");
    std::vector<std::filesystem::path> folders;
    for (std::size_t shard = 0; shard < shards; ++shard)
      folders.push_back(folder_of_shard(storage_.folder(), shard));
    cluster_ = cluster_maker()(folders);
  }
  if (round.writes && term_ == 0) {
    const std::uint64_t next = storage_.catalog()->term() + 1;
    storage_.catalog()->begin_term(next, storage_.journal().doubt());
    term_ = next;
  }
  round.common.term = round.writes ? term_ : 0;
  const Epochs committed = committed_epochs(transaction);
  std::vector<Cluster::Call> calls;
  {
    const std::lock_guard lock(states_mutex_);
    if (const store::ObjectPtr note = shards_note(transaction.base())) state_of(note);
    round.common.live_jobs.clear();
    for (const auto& [job, next] : live_jobs_) round.common.live_jobs.push_back(job);
    for (Request request : round.requests) {
      request.committed = committed[request.shard];
      for (const State& state : states_) {
        if (state.epochs.size() == shards) request.live_epochs.push_back(state.epochs[request.shard]);
      }
      for (const auto& [job, next] : live_jobs_) {
        if (next.size() == shards) request.live_epochs.push_back(next[request.shard]);
      }
      calls.push_back({request.shard, request.encode(), round.parcels[calls.size()]});
    }
  }
  return cluster_->call(round.common.encode(), calls, [&] {
    // Once the shards are committing, the head had better finish too.
    if (round.common.verb == Verb::kRound) transaction.check_interrupt();
  });
}

Link::Replies Link::run(const store::Transaction& transaction, Round round) {
  constexpr int kMostAttempts = 3;
  const std::lock_guard lock(calling_);
  const auto give_up = [&](const std::string& cause) {
    transaction.client().may_read_again = true;
    throw StoreError(cause + kRunItAgain);
  };
  std::vector<Cluster::Reply> replies;
  for (int attempt = 1; replies.size() < round.requests.size(); ++attempt) {
    try {
      replies = call(transaction, round);
    } catch (const ShardLost& loss) {
      // Its process may yet come back, and must then be refused.
      term_ = 0;
      if (!round.can_repeat || attempt == kMostAttempts) give_up(loss.what());
    }
  }
  Replies all{{}, std::vector<std::vector<Cluster::Parcel>>(round.common.shards)};
  for (Cluster::Reply& reply : replies) {
    const std::string name = "shard " + std::to_string(round.requests[all.answers.size()].shard);
    const Answer& answer = all.answers.emplace_back(Answer::decode(reply.answer));
    if (answer.has_lost_state) give_up(name + " " + answer.error);
    if (!answer.error_class.empty())
      sql::throw_named(answer.error_class, (answer.error_class == "store" ? name + ": " : "") + answer.error);
    for (std::size_t shard = 0; shard < reply.parcels.size(); ++shard) {
      if (reply.parcels[shard]) all.parcels[shard].push_back(std::move(reply.parcels[shard]));
    }
  }
  return all;
}

Job::Job(Link& link, const store::Transaction& transaction, Task task, std::string opening,
         std::optional<std::size_t> sole)
    : link_(link),
      transaction_(transaction),
      note_(shards_note(*transaction.savepoint())),
      from_(epochs_in(note_)),
      next_(from_.size()),
      common_{.job = random_name(), .task = task, .sole = sole},
      opening_(std::move(opening)),
      post_(std::make_shared<store::Post>(transaction.member(), sole)),
      has_begun_(from_.size()),
      parcels_(from_.size()) {
  const std::lock_guard lock(link.states_mutex_);
  link.state_of(note_);
  link.live_jobs_[common_.job] = {};
}

Job::~Job() {
  const std::lock_guard lock(link_.states_mutex_);
  link_.live_jobs_.erase(common_.job);
}

void Job::let_write(store::Transaction& transaction) {
  transaction.prepare_to_write();
  writing_ = &transaction;
  std::ranges::generate(next_, random_name);
  const std::lock_guard lock(link_.states_mutex_);
  link_.live_jobs_[common_.job] = next_;
}

std::vector<std::size_t> Job::involved() const {
  std::vector<std::size_t> shards = post_->shards();
  std::erase_if(shards,
                [&](std::size_t shard) { return !has_begun_[shard] && !post_->has_letters_for(shard); });
  return shards;
}

std::vector<std::string> Job::round(const std::vector<std::size_t>& shards, bool is_last,
                                    std::string_view body) {
  if (shards.empty()) return {};
  Link::Round round{.common = common_, .can_repeat = true, .writes = writing_ != nullptr};
  round.common.body = body;
  round.common.is_last = is_last;
  std::deque<std::string> letters;
  for (const std::size_t shard : shards) {
    const bool begins = !has_begun_[shard];
    has_begun_[shard] = true;
    if (begins) round.common.opening = opening_;
    round.can_repeat &= begins;
    round.requests.push_back({.shard = shard,
                              .begins = begins,
                              .from = from_[shard],
                              .next = next_[shard],
                              .parcel = letters.emplace_back(post_->seal(shard))});
    round.parcels.push_back(std::exchange(parcels_[shard], {}));
  }
  Link::Replies replies = link_.run(transaction_, std::move(round));
  parcels_ = std::move(replies.parcels);
  if (is_last && writing_ != nullptr) take_over(shards, replies.answers);
  std::vector<std::string> bodies;
  for (Answer& answer : replies.answers) {
    post_->open(answer.parcel);
    bodies.push_back(std::move(answer.body));
  }
  return bodies;
}

void Job::take_over(const std::vector<std::size_t>& shards, const std::vector<Answer>& answers) {
  Epochs epochs = epochs_in(shards_note(*writing_->savepoint()));
  for (const std::size_t shard : shards) {
    if (std::exchange(epochs[shard], next_[shard]) != from_[shard])
      throw QueryError("a store with shards cannot be written from inside another write");
  }
  link_.set_epochs(*writing_, epochs, link_.sent(*writing_));
  take_shares(*writing_, shards, answers, common_.task != Task::kDefine);
}

}  // namespace deltaic::shards
