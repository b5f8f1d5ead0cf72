#pragma once

#include <chrono>

#include "streams/sources/database_links.hpp"
#include "streams/sources/table_copy.hpp"

namespace deltaic::streams {

/// Brings all the sources of one database up to it together, so that each commit has them as they were at one
/// moment. It keeps the input open for as long as that is where the store says.
class DatabaseReader {
 public:
  explicit DatabaseReader(Host& host) : host_(host) {}

  struct Round {
    std::map<store::ObjectId, RefreshReport> reports;
    /// Why some of the sources could not be read. They keep their rows.
    std::map<store::ObjectId, std::string> failures;
    bool is_at_end = true;
  };
  /// As `SourceReader::read`. While following, it waits out an outage by doing nothing.
  Round read(store::Transaction& transaction, const DatabaseLink& link, bool looks);

  /// Whether it has read something since the last call of `settle` or `close`.
  bool is_unsettled() const { return is_unsettled_; }
  /// Tells the database how far the store is. Call with no change that is not durable.
  void settle(const store::Transaction& transaction, const DatabaseLink& link);
  void close();

  connectors::Input::Backlog backlog() const {
    return input_ ? input_->backlog() : connectors::Input::Backlog{};
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Sources = std::vector<store::ObjectPtr>;

  /// What an earlier attempt at a round has found out about a table that needs a snapshot.
  struct Doubt {
    std::string reason;
    std::optional<std::vector<store::Column>> columns;
  };
  using Doubts = std::map<std::size_t, Doubt>;

  Round attempt(store::Transaction& transaction, const DatabaseLink& link, bool looks, const Doubts& doubts);
  std::vector<connectors::TableNews> look(const Sources& sources, const Doubts& doubts);
  /// Returns whether it has come to the end.
  bool write_blocks(store::Transaction& transaction, std::deque<TableCopy>& copies,
                    const std::vector<connectors::TableNews>& news);
  void save(store::Transaction& transaction, const Sources& sources,
            const std::vector<connectors::TableNews>& news, bool has_rows);

  Host& host_;
  std::unique_ptr<connectors::DatabaseInput> input_;
  /// What `input_` was opened with, and the last of its bookmarks that the store was given.
  connectors::SourceSettings address_;
  bool is_trial_ = false;
  std::string bookmark_;
  /// Of the definitions at the last look.
  std::uint64_t stamp_ = 0;
  bool is_unsettled_ = false;
  Clock::time_point saved_at_;
  Clock::time_point next_attempt_;
};

}  // namespace deltaic::streams
