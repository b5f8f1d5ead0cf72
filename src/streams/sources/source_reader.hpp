#pragma once

#include <chrono>

#include "store/rows/table_writer.hpp"
#include "streams/host/host.hpp"
#include "streams/sources/database_reader.hpp"
#include "streams/sources/file_holds.hpp"
#include "streams/sources/intake.hpp"
#include "streams/sources/plugin_mirror.hpp"
#include "streams/sources/source_state.hpp"
#include "streams/sources/store_mirror.hpp"

namespace deltaic::streams {

/// With which to open the input of a source.
std::string input_bookmark(const store::Object& source);

/// Brings one source's table up to its input. It keeps the input open for as long as that is where the store
/// says, so after a rollback it reads the same records again.
class SourceReader {
 public:
  SourceReader(Host& host, const store::Object& source);

  const connectors::SourceSettings& settings() const { return settings_; }
  bool serves(const store::Definition& source) const;

  struct Round {
    RefreshReport report;
    bool is_at_end = true;
  };
  /// Adds a round's worth of records. With `looks` it first finds the present end. If it throws, the caller
  /// rolls back.
  Round read(store::Transaction& transaction, bool looks);

  /// For a source of a database, which that reads in place of this.
  void show_backlog_of(std::weak_ptr<const DatabaseReader> database) { database_ = std::move(database); }
  connectors::Input::Backlog backlog() const {
    if (const auto database = database_.lock()) return database->backlog();
    if (plugin_mirror_) return plugin_mirror_->backlog();
    return input_ ? input_->backlog() : connectors::Input::Backlog{};
  }
  /// Whether `idle_timeout` has passed in every partition.
  bool is_idle() const;
  /// The partition that holds back the source's watermark although it has nothing to read, if there are
  /// others.
  std::optional<std::size_t> quiet_partition(const store::Object& source) const;

 private:
  Round read_round(store::Transaction& transaction, SourceState& state, bool looks);
  Round read_on(store::Transaction& transaction, SourceState& state, bool looks);
  Round read_on_shards(store::Transaction& transaction, SourceState& state, bool looks);
  Round pull_from_store(store::Transaction& transaction, SourceState& state);
  Round pull_from_plugin(store::Transaction& transaction, SourceState& state, bool looks);
  Round mirror(store::Transaction& transaction, SourceState& state);
  /// Reads an input that has looked to its end, in one change with the replaced files. None if the columns
  /// changed meanwhile, so that it must start again.
  std::optional<Round> revise(store::Transaction& transaction, SourceState& state, connectors::Input& input,
                              const connectors::ReplacedFiles& replaced);
  void raise_watermark(store::Transaction& transaction, const SourceState& state, store::Time reached,
                       bool is_at_end) const;
  bool is_idle(std::size_t partition) const;
  /// As in `SourceState::mirrored_with`.
  std::string manner(const store::Object& source) const;

  Host& host_;
  store::ObjectId id_;
  store::Connector connector_;
  connectors::SourceSettings settings_;
  std::optional<StoreMirror> other_store_;
  std::optional<PluginMirror> plugin_mirror_;
  std::weak_ptr<const DatabaseReader> database_;
  std::unique_ptr<connectors::Input> input_;
  /// Where `input_` is.
  std::string bookmark_;
  FileHolds holds_;
  std::vector<std::chrono::steady_clock::time_point> last_heard_;
};

}  // namespace deltaic::streams
