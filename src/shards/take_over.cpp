// A restore with another number of shards. Each new shard reads some of the old ones' folders, and sends each
// row to its new owner. The histories of split objects start again, and the views that were cut are built
// again.
#include "base/sizes.hpp"
#include "shards/errand.hpp"
#include "shards/head.hpp"
#include "store/rows/origin_writer.hpp"

namespace deltaic::shards {
namespace {

/// Sends the rows of an object of another store, a bounded part at a time.
class Mover {
 public:
  Mover(const store::Transaction& transaction, store::ObjectPtr object, store::Post& post)
      : transaction_(transaction),
        object_(std::move(object)),
        post_(post),
        router_(post, 0, store::Router::To::kOwnerOfKey, store::all_columns(*object_),
                object_->definition->shard_key.empty() ? store::all_columns(*object_)
                                                       : store::shard_key_of(*object_)) {
    std::ranges::copy(store::list_origins(object_->contents), std::back_inserter(left_));
  }

  /// Returns whether there is more.
  bool send_some() {
    while (!left_.empty() && post_.unsealed_bytes() < sizes().round_bytes) {
      auto& [origin, ids] = left_.front();
      const store::RowId end = std::min(ids.end, ids.first + static_cast<store::RowId>(sizes().piece_rows));
      store::Scan scan(transaction_, object_, store::all_columns(*object_));
      scan.add_current_rows({std::exchange(ids.first, end), end});
      router_.set_heading(heading_of(origin));
      scan.read_in_order([&](duckdb::DataChunk& rows) { router_.add({rows, insert_weights()}); });
      if (end == ids.end) left_.pop_front();
    }
    router_.flush();
    transaction_.check_reads();
    return !left_.empty();
  }

 private:
  const store::Transaction& transaction_;
  store::ObjectPtr object_;
  store::Post& post_;
  store::Router router_;
  std::deque<store::OriginStretch> left_;
};

class TakingOver {
 public:
  TakingOver(Scene scene, store::RecordReader& opening)
      : scene_(scene),
        writer_(scene.transaction, opening.number()),
        backup_(opening.text()),
        epochs_(read_numbers(opening)) {}

  void round(store::RecordReader& /*body*/, bool is_last, store::RecordWriter& answer) {
    read_with_origins(
        scene_.post.take(0), writer_.object().definition->types(),
        [&](const store::Origin& origin, duckdb::DataChunk& rows) { writer_.insert(origin, rows); });
    if (is_last) return static_cast<void>(writer_.finish());
    if (!old_ && next_ < epochs_.size())
      old_ = std::make_unique<OldShard>(*this, std::exchange(next_, next_ + scene_.post.head()));
    if (old_ && !old_->rows.send_some()) old_.reset();
    answer.number(old_ || next_ < epochs_.size() ? 1 : 0);
  }

 private:
  struct OldShard {
    OldShard(const TakingOver& owner, std::size_t shard)
        : storage(folder_of_shard(owner.backup_, shard), *owner.scene_.place.session.context().db),
          transaction(storage, client, lease(owner.epochs_[shard])),
          rows(transaction, transaction.get(owner.writer_.object().id), owner.scene_.post) {}

    store::Journal::Lease lease(Epoch epoch) {
      if (auto found = lease_at(storage, client, epoch)) return *found;
      throw StoreError(
          storage.folder().string() +
          " is missing, or is not of the same backup as its head; every node must see the backup's folder");
    }

    store::Storage storage;
    store::Client client{.is_read_only = true};
    store::Transaction transaction;
    Mover rows;
  };

  Scene scene_;
  store::OriginWriter writer_;
  std::filesystem::path backup_;
  Epochs epochs_;
  std::size_t next_ = scene_.post.own();
  std::unique_ptr<OldShard> old_;
};

void refuse_if_needed(const store::Transaction& transaction, const store::Object& object) {
  for (const store::ObjectPtr& reader : transaction.readers_of(object.id)) {
    const auto is_behind = [&](const store::InputCursor& cursor) {
      return cursor.input == object.id && cursor.position != object.contents.position;
    };
    if (!reader->kind().is_append_only() || std::ranges::none_of(reader->progress.cursors, is_behind))
      continue;
    throw ConflictError("the " + std::string(reader->kind().name()) + " " + reader->name() +
                        " has yet to read changes of " + object.name() +
                        ", which other shards would not have; open the backup and REFRESH it first");
  }
}

/// Makes it as if the object had always had the rows that it now has, and its readers go on from there.
void start_history(store::Transaction& transaction, const store::Object& before) {
  transaction.edit_contents(before.id, [&](store::Contents& contents) {
    contents.uncommitted = {};
    contents.history_start = contents.position;
    for (store::Share& share : contents.shares) share.history_start = share.position;
    contents.timeline = {.watermark = before.contents.timeline.watermark,
                         .rows_ahead = before.contents.timeline.rows_ahead};
  });
  const store::Position now = transaction.get(before.id)->contents.position;
  for (const store::ObjectPtr& reader : transaction.readers_of(before.id)) {
    transaction.edit_progress(reader->id, [&](store::Progress& progress) {
      for (store::InputCursor& cursor : progress.cursors) {
        if (cursor.input == before.id && cursor.position == before.contents.position) cursor.position = now;
      }
    });
  }
}

}  // namespace

void Head::take_over(store::Transaction& transaction, const std::filesystem::path& backup,
                     std::size_t shards) {
  const Epochs old_epochs = epochs_in(shards_note(transaction.base()));
  std::vector<store::ObjectPtr> split;
  for (const auto& [id, object] : transaction.objects()) {
    const bool is_split = object->definition->is_split || !object->definition->shard_key.empty();
    if (!is_split && object->contents.shares.empty()) continue;
    if (object->category() == store::Category::kMaterializedView)
      transaction.edit_progress(id, [](store::Progress& progress) { progress.fingerprint = 0; });
    if (is_split) {
      refuse_if_needed(transaction, *split.emplace_back(object));
      transaction.forget_rows(id);
      transaction.edit_definition(id, [](store::Definition& definition) { definition.is_split = true; });
    }
    transaction.edit_contents(id, [&](store::Contents& contents) { contents.shares.assign(shards, {}); });
  }
  create(transaction, shards);
  catch_up(transaction);

  for (const store::ObjectPtr& object : split) {
    store::RecordWriter out;
    out.number(object->id);
    out.bytes(std::filesystem::absolute(backup).string());
    write_numbers(out, old_epochs);
    Job job(link_, transaction, Task::kTakeOver, out.finish());
    job.let_write(transaction);
    // A store without shards had the rows itself.
    std::optional<Mover> own;
    if (old_epochs.empty()) own.emplace(transaction, object, *job.post());
    for (bool has_more = true; has_more;) {
      has_more = own && own->send_some();
      for (const std::string& answer : job.round(false)) has_more |= store::RecordReader(answer).flag();
    }
    job.round(true);
    start_history(transaction, *object);
  }
  // The shards lack nothing, although the histories say otherwise.
  link_.note_sent(transaction);
}

Errand begin_take_over(Scene scene, store::RecordReader& opening) {
  return errand_of<TakingOver>(scene, opening);
}

}  // namespace deltaic::shards
