#include "store/catalog/counters.hpp"

#include "deltaic/error.hpp"
#include "store/catalog/storage.hpp"
#include "store/catalog/transaction.hpp"
#include "store/files/record.hpp"

namespace deltaic::store {
namespace {

/// False, with nothing changed, at the end of a sequence that does not cycle.
bool step(const Sequence& sequence, Counters::State& state) {
  const auto is_outside = [&](std::int64_t value) {
    return value < sequence.least || value > sequence.greatest;
  };
  std::int64_t after = 0;
  const bool overflows = __builtin_add_overflow(state.next, sequence.increment, &after);
  if (!sequence.cycles && (overflows || is_outside(state.next))) return false;
  if (sequence.cycles && (overflows || is_outside(after)))
    after = sequence.increment < 0 ? sequence.greatest : sequence.least;
  state = {after, state.next};
  return true;
}

/// The more a sequence is used, the more a crash may skip, but never much of what it has left.
std::uint64_t values_ahead(const Sequence& sequence, std::int64_t next, std::uint64_t given) {
  const std::int64_t end = sequence.increment < 0 ? sequence.least : sequence.greatest;
  const double left =
      (static_cast<double>(end) - static_cast<double>(next)) / static_cast<double>(sequence.increment);
  return std::min(std::clamp<std::uint64_t>(given, 32, 1 << 20),
                  static_cast<std::uint64_t>(std::max(left / 16, 0.0)));
}

std::string record_of(const Counters::State& state) {
  RecordWriter out;
  out.number(zigzag(state.next));
  out.number(state.last ? 1 : 0);
  out.number(zigzag(state.last.value_or(0)));
  return out.finish();
}

}  // namespace

Counters::State Counters::peek(const Object& sequence) {
  const Sequence& own = *sequence.kind().as<Sequence>();
  const std::lock_guard lock(mutex_);
  const auto known = counters_.find(own.counter);
  return known != counters_.end() ? known->second.state : stored(own);
}

void Counters::take(Transaction& transaction, const Object& sequence, std::span<std::int64_t> values) {
  const Sequence& own = *sequence.kind().as<Sequence>();
  const auto lock = lock_as_writer(transaction);
  Counter& counter = counter_of(own);
  State state = counter.state;
  for (std::int64_t& value : values) {
    value = state.next;
    if (step(own, state)) continue;
    throw QueryError("the sequence " + sequence.name() + " has reached its " +
                     (own.increment < 0 ? "minimum value, " + std::to_string(own.least)
                                        : "maximum value, " + std::to_string(own.greatest)));
  }

  if (values.size() > counter.covered) {
    State bound = state;
    std::uint64_t ahead = 0;
    for (const auto most = values_ahead(own, state.next, counter.given); ahead < most && step(own, bound);)
      ++ahead;
    store({{own.counter, record_of(bound)}});
    counter.covered = values.size() + ahead;
  }
  counter = {state, counter.given + values.size(), counter.covered - values.size()};
}

void Counters::set_next(Transaction& transaction, const Object& sequence, std::int64_t value) {
  const Sequence& own = *sequence.kind().as<Sequence>();
  if (value < own.least || value > own.greatest) {
    throw QueryError(std::to_string(value) + " is outside the sequence " + sequence.name() +
                     ", which goes from " + std::to_string(own.least) + " to " +
                     std::to_string(own.greatest));
  }
  const auto lock = lock_as_writer(transaction);
  Counter& counter = counter_of(own);
  const State state{value, counter.state.last};
  store({{own.counter, record_of(state)}});
  counter = {state};
}

std::unique_lock<std::mutex> Counters::put_back(const Objects& objects) {
  std::unique_lock lock(mutex_);
  const std::map<std::uint64_t, Counter> used = std::exchange(counters_, {});
  if (used.empty()) return lock;
  std::map<std::uint64_t, std::string> records;
  for (const auto& [id, counter] : used) records[id] = "";
  for (const auto& [id, object] : objects) {
    if (const auto* own = object->kind().as<Sequence>(); own != nullptr && used.contains(own->counter))
      records[own->counter] = record_of(used.at(own->counter).state);
  }
  try {
    store(records);
  } catch (const StoreError&) {  // NOLINT(bugprone-empty-catch): the bounds stay, as after a crash.
  }
  return lock;
}

std::unique_lock<std::mutex> Counters::lock_as_writer(Transaction& transaction) {
  std::unique_lock lock(mutex_);
  while (!storage_.journal().is_writer() || transaction.client().is_read_only) {
    lock.unlock();
    transaction.prepare_to_write();
    lock.lock();
  }
  *transaction.client().has_written = true;
  return lock;
}

Counters::Counter& Counters::counter_of(const Sequence& sequence) {
  const auto known = counters_.find(sequence.counter);
  return known != counters_.end() ? known->second : counters_[sequence.counter] = {stored(sequence)};
}

Counters::State Counters::stored(const Sequence& sequence) {
  const std::string record = storage_.catalog()->counter(sequence.counter);
  if (record.empty()) return {sequence.start};
  RecordReader in(record);
  return {unzigzag(in.number()), in.flag() ? std::optional(unzigzag(in.number())) : std::nullopt};
}

void Counters::store(const std::map<std::uint64_t, std::string>& records) {
  storage_.refuse_if_in_doubt();
  storage_.catalog()->set_counters(records, storage_.journal().doubt());
}

}  // namespace deltaic::store
