// Rows that come through the head go to the shards that own them, or to all.
#include "base/sizes.hpp"
#include "shards/errand.hpp"
#include "shards/head.hpp"
#include "store/rows/row_writer.hpp"
#include "store/rows/table_scan.hpp"

namespace deltaic::shards {
namespace {

using Mode = store::TableWriter::Mode;

constexpr store::Channel kRows = 0;
/// Its letters are just a shard's own ids, as they lie in memory.
constexpr store::Channel kErasedIds = 1;

std::string write_opening(store::ObjectId table, std::optional<Mode> mode) {
  store::RecordWriter out;
  out.number(table);
  out.optional_number(mode ? std::optional(static_cast<std::uint64_t>(*mode)) : std::nullopt);
  return out.finish();
}

class Sending final : public store::SplitWriter {
 public:
  Sending(Link& link, store::Transaction& transaction, store::ObjectPtr table, std::optional<Mode> mode)
      : transaction_(transaction),
        table_(std::move(table)),
        replaces_(mode == Mode::kReplace),
        job_(link, transaction, Task::kWrite, write_opening(table_->id, mode)),
        router_(*job_.post(), kRows,
                table_->is_on_shards() ? store::Router::To::kOwnerOfKey : store::Router::To::kAllShards,
                store::all_columns(*table_), store::shard_key_of(*table_)),
        time_column_(table_->is_on_shards() ? store::time_column(*table_->definition) : std::nullopt) {
    job_.let_write(transaction);
  }

  void add(const Batch& batch) override {
    const std::lock_guard lock(mutex_);
    router_.add(batch);
    if (time_column_) {
      send_rows_if(
          0, batch, [&](std::size_t row) { return batch.weights[row] > 0; },
          [&](Worker, const Batch& added) { times_.add(added.rows.data[*time_column_]); });
    }
    send_if_full();
  }

  void erase(std::span<const store::ShardRowId> ids) override {
    const auto shards = static_cast<store::RowId>(job_.post()->head());
    std::vector<std::string> letters(shards);
    for (const store::ShardRowId id : ids) {
      const store::RowId own = id / shards;
      letters[id % shards].append(reinterpret_cast<const char*>(&own), sizeof own);
    }
    const std::lock_guard lock(mutex_);
    for (std::size_t shard = 0; shard < letters.size(); ++shard) {
      if (!letters[shard].empty()) job_.post()->send(shard, kErasedIds, std::move(letters[shard]));
    }
    send_if_full();
  }

  store::WriteCounts finish(bool skips_repeats) override {
    router_.flush();
    if (!replaces_ && job_.involved().empty()) return {};
    if (transaction_.get(table_->id)->contents.position != table_->contents.position)
      throw QueryError("one statement cannot change " + table_->name() + " twice");
    store::RecordWriter body;
    body.number(skips_repeats ? 1 : 0);
    store::WriteCounts counts;
    for (const std::string& answer :
         job_.round(replaces_ ? job_.post()->shards() : job_.involved(), true, body.finish())) {
      store::RecordReader in(answer);
      counts.inserted += in.number();
      counts.deleted += in.number();
    }
    if (time_column_ && counts.inserted > 0) {
      store::pass_time(transaction_, *table_, store::watermark_after(times_.latest, table_->kind().timing()),
                       std::min(times_.rows_ahead, counts.inserted));
    }
    return counts;
  }

 private:
  void send_if_full() {
    if (job_.post()->unsealed_bytes() >= sizes().round_bytes) job_.round(job_.involved(), false);
  }

  store::Transaction& transaction_;
  store::ObjectPtr table_;
  bool replaces_;
  std::mutex mutex_;
  Job job_;
  store::Router router_;
  std::optional<std::size_t> time_column_;
  store::LatestTime times_{table_->kind().timing()};
};

class Storing {
 public:
  Storing(Scene scene, store::RecordReader& opening) : post_(scene.post) {
    const store::ObjectPtr table = scene.transaction.get(opening.number());
    types_ = table->definition->types();
    if (const auto mode = opening.optional_number()) {
      by_value_.emplace(scene.transaction, table->id, static_cast<Mode>(*mode), false);
    } else {
      by_id_.emplace(scene.transaction, table->id);
    }
  }

  void round(store::RecordReader& body, bool is_last, store::RecordWriter& answer) {
    store::read_letters(post_.take(kRows), types_, [&](Worker worker, const Batch& batch) {
      by_value_ ? by_value_->apply(worker, batch) : by_id_.value().insert(worker, batch.rows);
    });
    for (const std::string& letter : post_.take(kErasedIds)) {
      std::vector<store::RowId> ids(letter.size() / sizeof(store::RowId));
      std::memcpy(ids.data(), letter.data(), letter.size());
      by_id_.value().erase(ids);
    }
    if (!is_last) return;
    using enum store::RowWriter::Repeats;
    const store::WriteCounts counts =
        by_value_ ? by_value_->finish() : by_id_.value().finish(body.flag() ? kSkip : kConflict);
    answer.number(counts.inserted);
    answer.number(counts.deleted);
  }

 private:
  store::Post& post_;
  Types types_;
  /// One of these two is set.
  std::optional<store::TableWriter> by_value_;
  std::optional<store::RowWriter> by_id_;
};

}  // namespace

std::unique_ptr<store::SplitWriter> Head::write(store::Transaction& transaction, store::ObjectId object,
                                                std::optional<Mode> mode) {
  catch_up(transaction);
  return std::make_unique<Sending>(link_, transaction, transaction.get(object), mode);
}

void Head::copy_change(store::Transaction& transaction, const store::ObjectPtr& table,
                       std::optional<store::Position> since) {
  Sending copies(link_, transaction, table,
                 since && table->has_deletes_since(*since) ? Mode::kChange : Mode::kInsert);
  const Consumer send = [&](Worker, const Batch& batch) { copies.add(batch); };
  const std::vector<std::size_t> columns = store::all_columns(*table);
  since ? store::scan_changes(transaction, table, *since, columns, send)
        : store::scan_rows(transaction, *table, columns, {}, send);
  copies.finish(false);
}

Errand begin_write(Scene scene, store::RecordReader& opening) { return errand_of<Storing>(scene, opening); }

}  // namespace deltaic::shards
