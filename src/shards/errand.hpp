// A shard's side of the jobs.
#pragma once

#include "shards/protocol.hpp"
#include "store/catalog/storage.hpp"
#include "store/rows/post.hpp"
#include "streams/sources/split_sources.hpp"

namespace deltaic::shards {

/// What a shard keeps from one job to the next.
struct Workplace {
  explicit Workplace(duckdb::DatabaseInstance& duckdb) : session(duckdb), runner(duckdb), host(duckdb) {
    runner.serve(&session);
  }

  struct Compiled {
    /// What the head has said of it, and what it was bound to.
    std::string outline;
    std::shared_ptr<const store::Definition> definition;
    std::shared_ptr<const views::ViewProgram> program;
  };
  struct OpenSource {
    store::Connector connector;
    connectors::SourceSettings settings;
    std::unique_ptr<connectors::Input> input;
  };

  sql::Session session;
  views::ViewRunner runner;
  streams::Host host;
  /// The head's time, for the job that is starting.
  store::Time now = store::kNoTime;
  /// Its next commit is that of `compact`.
  bool is_compacting = false;
  std::map<store::ObjectId, Compiled> programs;
  std::map<store::ObjectId, std::shared_ptr<OpenSource>> sources;
};

/// These last as long as the job.
struct Scene {
  Workplace& place;
  store::Transaction& transaction;
  store::Post& post;
};

/// Runs one round.
using Errand = std::function<void(store::RecordReader& body, bool is_last, store::RecordWriter& answer)>;

/// Of a class with such a constructor, and a method `round`.
template <class Work>
Errand errand_of(Scene scene, store::RecordReader& opening) {
  return [work = std::make_shared<Work>(scene, opening)](auto& body, bool is_last, auto& answer) {
    work->round(body, is_last, answer);
  };
}

// For each task of several rounds, what begins it; for each of one round, what does it.
Errand begin_write(Scene scene, store::RecordReader& opening);
Errand begin_steps(Scene scene, store::RecordReader& opening);
Errand begin_run_once(Scene scene, store::RecordReader& opening);
Errand begin_read_source(Scene scene, store::RecordReader& opening);
Errand begin_take_over(Scene scene, store::RecordReader& opening);
void define(Scene scene, store::RecordReader& opening, store::RecordWriter& answer);
void read_rows(Scene scene, store::RecordReader& opening, store::RecordWriter& answer);
void fetch_rows(Scene scene, store::RecordReader& opening, store::RecordWriter& answer);
void sample_rows(Scene scene, store::RecordReader& opening, store::RecordWriter& answer);
void count_values(Scene scene, store::RecordReader& opening, store::RecordWriter& answer);
void verify_shard(Scene scene, store::RecordReader& opening, store::RecordWriter& answer);
void compact_shard(Scene scene, store::RecordReader& opening, store::RecordWriter& answer);
void back_up_shard(Scene scene, store::RecordReader& opening, store::RecordWriter& answer);

/// Of a shard's newest commit or the one before it, whichever has this epoch.
std::optional<store::Journal::Lease> lease_at(store::Storage& storage, const store::Client& client,
                                              Epoch epoch);

/// For letters whose rows keep the file that they came from.
std::string heading_of(const store::Origin& origin);
void read_with_origins(std::vector<std::string> letters, const Types& types,
                       const std::function<void(const store::Origin&, duckdb::DataChunk&)>& consume);

}  // namespace deltaic::shards
