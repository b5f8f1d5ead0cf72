#include "streams/sources/database_reader.hpp"

#include "base/sizes.hpp"
#include "streams/host/open.hpp"
#include "streams/sources/source_state.hpp"

namespace deltaic::streams {
namespace {

constexpr std::chrono::milliseconds kDatabaseRoundTime{250};
/// While following, a place that has moved without any row is committed this often.
constexpr std::chrono::seconds kBetweenQuietCommits{1};
constexpr std::chrono::milliseconds kBetweenConnections{250};
constexpr int kMostFreshStarts = 10;

/// A source that has just joined has none.
std::string shared_bookmark(const std::vector<store::ObjectPtr>& sources) {
  for (const store::ObjectPtr& source : sources) {
    if (std::string bookmark = SourceState::of(*source).bookmark; !bookmark.empty()) return bookmark;
  }
  return {};
}

/// A refresh holds back the readers of a source that fails, but a commit does not.
void refuse_to_leave_behind(const store::Transaction& transaction, const store::Object& source,
                            const std::string& failure) {
  const store::Objects objects = transaction.objects();
  for (const store::ObjectId id : objects.downstream_of(objects.readers_of(source.id))) {
    if (const store::ObjectPtr view = objects.find(id); view->kind().refreshing().on_commit)
      throw InputError(view->name() + " reads " + source.name() + " at each commit, and " + failure);
  }
}

}  // namespace

DatabaseReader::Round DatabaseReader::read(store::Transaction& transaction, const DatabaseLink& link,
                                           bool looks) {
  const bool is_following = host_.surroundings().is_following;
  if (is_following && Clock::now() < next_attempt_) return {};
  const store::Transaction::Savepoint before = transaction.savepoint();
  Doubts doubts;
  for (int starts = 1;; transaction.roll_back_to(before)) {
    const bool was_open = input_ != nullptr;
    try {
      return attempt(transaction, link, looks, doubts);
    } catch (const NeedsWiderColumns& need) {
      close();
      doubts.try_emplace(need.table.value(), need.what()).first->second.columns = need.columns;
    } catch (const connectors::StartAgain& cause) {
      close();
      if (cause.table) doubts.try_emplace(*cause.table, cause.what());
      if (++starts > kMostFreshStarts + static_cast<int>(doubts.size())) throw;
    } catch (const connectors::Unreachable& outage) {
      close();
      // The server may have been restarted since the last round.
      if (was_open) continue;
      if (!is_following) throw;
      transaction.roll_back_to(before);
      host_.surroundings().note_outage(outage.what());
      next_attempt_ = Clock::now() + kBetweenConnections;
      return {};
    } catch (...) {
      close();
      throw;
    }
  }
}

DatabaseReader::Round DatabaseReader::attempt(store::Transaction& transaction, const DatabaseLink& link,
                                              bool looks, const Doubts& doubts) {
  const Sources sources = link.live_sources(transaction);
  const std::string bookmark = shared_bookmark(sources);
  const connectors::SourceSettings address = link.settings();
  if (bookmark != bookmark_ || address.uri != address_.uri || address.password != address_.password ||
      is_trial_ != host_.surroundings().is_trial)
    close();
  if (!input_) {
    // A slot has one reader, which must be the store's one writer.
    transaction.prepare_to_write();
    input_ = connectors::open_database_input(address, link.name, bookmark, host_.surroundings());
    address_ = address;
    bookmark_ = bookmark;
    is_trial_ = host_.surroundings().is_trial;
    is_unsettled_ = looks = true;
  }
  looks |= std::exchange(stamp_, transaction.objects().stamp()) != transaction.objects().stamp();
  const std::vector<connectors::TableNews> news =
      looks ? look(sources, doubts) : std::vector<connectors::TableNews>();

  for (std::size_t i = 0; i < news.size(); ++i) {
    if (!news[i].failure.empty()) refuse_to_leave_behind(transaction, *sources[i], news[i].failure);
  }

  std::deque<TableCopy> copies;
  for (const store::ObjectPtr& source : sources)
    copies.emplace_back(host_, transaction, source->id, copies.size());
  Round round{.is_at_end = write_blocks(transaction, copies, news)};
  bool has_rows = false;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    RefreshReport& report = round.reports[sources[i]->id] = copies[i].report();
    has_rows |= report.strategy != Strategy::kSkipped;
    if (looks && news[i].snapshot)
      report.reason = doubts.contains(i) && !SourceState::of(*sources[i]).table_mark.empty()
                          ? doubts.at(i).reason
                          : news[i].reason;
    if (looks && !news[i].failure.empty()) round.failures[sources[i]->id] = news[i].failure;
  }
  save(transaction, sources, news, has_rows);
  return round;
}

std::vector<connectors::TableNews> DatabaseReader::look(const Sources& sources, const Doubts& doubts) {
  std::vector<connectors::FollowedTable> tables;
  for (const store::ObjectPtr& source : sources) {
    const store::Definition& definition = *source->definition;
    tables.push_back({connectors::SourceSettings::of(definition), definition.columns,
                      SourceState::of(*source).table_mark});
  }
  for (const auto& [table, doubt] : doubts) {
    tables[table].mark.clear();
    if (doubt.columns) tables[table].columns = *doubt.columns;
  }
  input_->follow(std::move(tables));
  input_->look();
  return input_->take_news();
}

bool DatabaseReader::write_blocks(store::Transaction& transaction, std::deque<TableCopy>& copies,
                                  const std::vector<connectors::TableNews>& news) {
  const auto deadline = Clock::now() + kDatabaseRoundTime;
  const auto read = [&] {
    transaction.check_interrupt();
    std::optional<connectors::Block> block = input_->read(sizes().block_bytes);
    if (block) transaction.client().rows_read += block->records.size();
    return block;
  };
  const auto write_changes = [&] { std::ranges::for_each(copies, &TableCopy::write_changes); };
  std::optional<connectors::Block> block;
  bool is_full = false;
  for (std::size_t bytes = 0; (block = read()) && !block->is_snapshot;) {
    transaction.prepare_to_write();
    bytes += block->bytes.size();
    copies[block->table].add_changes(std::move(*block));
    // Their rows and keys take several times the room of the records.
    if (bytes >= sizes().round_bytes / 4) {
      write_changes();
      bytes = 0;
      is_full = true;
    }
    if ((is_full || Clock::now() > deadline) && input_->is_at_a_commit()) {
      write_changes();
      return false;
    }
  }
  write_changes();
  while (block) {
    const std::size_t table = block->table;
    copies[table].write_snapshot(news.at(table).snapshot, [&]() -> std::optional<connectors::Block> {
      if (!block) block = read();
      return block && block->table == table ? std::exchange(block, std::nullopt) : std::nullopt;
    });
  }
  return true;
}

void DatabaseReader::save(store::Transaction& transaction, const Sources& sources,
                          const std::vector<connectors::TableNews>& news, bool has_rows) {
  const std::string bookmark = input_->bookmark();
  std::vector<SourceState> states;
  bool is_due =
      has_rows || !host_.surroundings().is_following || Clock::now() > saved_at_ + kBetweenQuietCommits;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    SourceState& state = states.emplace_back(SourceState::of(*sources[i]));
    if (!news.empty()) is_due |= std::exchange(state.table_mark, news[i].mark) != news[i].mark;
    state.bookmark = bookmark;
    state.has_been_read |= !state.table_mark.empty();
    state.lag_bytes = input_->backlog().bytes;
  }
  if (!is_due) return;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    states[i].save(transaction, sources[i]->id);
    // One that is left out goes on failing.
    if (states[i].table_mark.empty() && !sources[i]->progress.error.empty())
      transaction.edit_progress(
          sources[i]->id, [&](store::Progress& progress) { progress.error = sources[i]->progress.error; });
  }
  is_unsettled_ |= std::exchange(bookmark_, bookmark) != bookmark;
  saved_at_ = Clock::now();
}

void DatabaseReader::settle(const store::Transaction& transaction, const DatabaseLink& link) {
  if (!std::exchange(is_unsettled_, false)) return;
  if (shared_bookmark(link.live_sources(transaction)) != bookmark_) return close();
  try {
    input_->confirm(bookmark_);
  } catch (const connectors::Unreachable&) {
    close();
  } catch (...) {
    close();
    throw;
  }
}

void DatabaseReader::close() {
  input_.reset();
  is_unsettled_ = false;
}

}  // namespace deltaic::streams
