// What the head and a shard say to each other, as records.
//
// A shard's state has a name, its *epoch*. A **job** starts from one, takes one or more rounds, and if it
// writes, ends in a new one that the shard holds in memory. The head keeps each shard's epoch in a note, so
// whatever rolls the head back takes the shards along. To commit, the shards first make their epochs durable,
// and the head's own commit then makes them count.
#pragma once

#include "store/catalog/object_records.hpp"
#include "store/catalog/transaction.hpp"

namespace deltaic::shards {

/// Chosen at random, and so each shard's own. Zero is a shard that has nothing.
using Epoch = std::uint64_t;
using Epochs = std::vector<Epoch>;

enum class Verb : std::uint8_t { kRound, kCommit, kResign };

/// The kinds of job. Each has its two halves in one file.
enum class Task : std::uint8_t {
  kDefine,
  kWrite,
  kRead,
  kFetch,
  kSample,
  kCountValues,
  kSteps,
  kRunOnce,
  kReadSource,
  kVerify,
  kCompact,
  kBackUp,
  kTakeOver,
  kHold,
};

/// The part of a round that all its shards get.
struct Common {
  Verb verb = Verb::kRound;
  std::string store;
  std::size_t shards = 0;
  /// Zero unless it writes. A shard refuses one that is lower than it has seen.
  std::uint64_t term = 0;
  std::uint64_t job = 0;
  Task task = Task::kDefine;
  /// For a shard to which the job is new.
  std::string_view opening;
  std::string_view body;
  bool is_last = false;
  std::optional<std::size_t> sole;
  /// A shard forgets all other jobs.
  std::vector<std::uint64_t> live_jobs;

  std::string encode() const;
  /// The result refers to the bytes.
  static Common decode(std::string_view bytes);
};

/// The part for one shard.
struct Request {
  std::size_t shard = 0;
  bool begins = false;
  Epoch from = 0;
  /// The name of the state after the last round of a job that writes.
  Epoch next = 0;
  /// As of the head's last commit. A writer's request takes a shard back to it.
  Epoch committed = 0;
  /// It forgets all other states.
  Epochs live_epochs;
  /// From the head. With a commit: where the histories of objects may start.
  std::string_view parcel;

  std::string encode() const;
  static Request decode(std::string_view bytes);
};

struct Answer {
  /// These are for a failure: our class of it, and whether the shard lacks the state or job that it was to go
  /// on from.
  std::string error_class;
  std::string error;
  bool has_lost_state = false;

  std::string body;
  /// For the head.
  std::string parcel;
  /// Of the objects that it has changed.
  std::vector<std::pair<store::ObjectId, store::Share>> shares;

  std::string encode() const;
  static Answer decode(std::string_view bytes);
};

std::filesystem::path folder_of_shard(const std::filesystem::path& store, std::size_t shard);

/// As the head's note has them. Empty for a store that stands alone.
Epochs epochs_in(const store::ObjectPtr& note);
store::ObjectPtr shards_note(const store::Snapshot& snapshot);

void write_numbers(store::RecordWriter& out, const std::vector<std::uint64_t>& numbers);
std::vector<std::uint64_t> read_numbers(store::RecordReader& in);
void write_position(store::RecordWriter& out, const store::Position& position);
store::Position read_position(store::RecordReader& in);
/// An object's id, definition and columns.
void write_object(store::RecordWriter& out, const store::Object& object);
store::Object read_object(store::RecordReader& in);

}  // namespace deltaic::shards
