#include <ranges>

#include "operators/compiler.hpp"
#include "operators/emitter.hpp"
#include "operators/forecast.hpp"
#include "operators/frontier.hpp"
#include "operators/group.hpp"
#include "sql/time_windows.hpp"
#include "zset/integer_encoding.hpp"

namespace deltaic::operators {
namespace {

using store::kNoTime;
using store::Time;

/// What both forms of the operator have: the rows by key and time, and a way to give them with their bounds.
class SessionRows : public Operator {
 protected:
  SessionRows(const plan::Sessions& sessions, plan::Node& node, Compiler& compiler)
      : input(compiler.compile(*node.inputs[0])),
        layout(compiler.plan(), node.inputs[0]->columns, sessions.partition, {{sessions.time}},
               plan::only(node.inputs[0]->columns, node.columns)),
        slot(compiler.add_index(layout)),
        gap(sessions.gap),
        bounds_(Layout::plain(compiler.plan(), {sessions.start, sessions.end})),
        columns_(node.columns) {}

  /// Of an encoded timestamp. `kNoTime` if it is NULL or infinite.
  static Time time_at(const char* value) {
    if (static_cast<std::uint8_t>(*value) == tag::kNull) return kNoTime;
    const Time time = decode_integer(value);
    return duckdb::timestamp_t(time).IsFinite() ? time : kNoTime;
  }

  /// Whether rows at these times, in order, can be of one session.
  bool are_close(Time first, Time second) const {
    return first != kNoTime && second != kNoTime && !sql::are_apart(first, second, gap);
  }

  /// Goes back from an entry, whose time this is, over the earlier rows of its session.
  Time walk_back(Cursor& rows, const Key& key, std::string_view entry, Time time,
                 const std::function<void(const Entry&)>& visit) const {
    for (rows.seek_key_backwards(key.hash, key.bytes, entry); rows.valid(); rows.next()) {
      const Time earlier = time_at(&rows.entry().bytes[key.bytes.size()]);
      if (!are_close(earlier, time)) break;
      time = earlier;
      visit(rows.entry());
    }
    return time;
  }

  Emitter emitter_for(Worker worker, const Consumer& out) const {
    return {layout, &bounds_, columns_, worker, std::cref(out)};
  }

  /// The times of a session's first and last row.
  using Extent = std::pair<Time, Time>;

  void emit(Emitter& out, std::string_view row, Weight weight, Extent session) const {
    if (session.first == kNoTime) return out.emit(weight, row.data(), bounds_.nulls());
    std::array<char, 2 * kMaxIntegerBytes> bytes;
    const char* end =
        encode_integer(encode_integer(bytes.data(), session.first), sql::session_end(session.second, gap));
    if (weight != 0) out.emit_copy(weight, row.data(), {bytes.data(), end});
  }

  OperatorPtr input;
  Layout layout;
  Slot slot;
  Time gap;

 private:
  Layout bounds_;
  Columns columns_;
};

/// Sessions in a view.
///
/// Rule:  around each change, take the rows as far as a gap that is there both before and after the step.
/// Find
///        their sessions in both states, and emit the rows whose bounds or weights differ.
/// State: the rows by key and time.
/// Cost:  the rows of the sessions that the change touches.
class OpenSessions final : public SessionRows {
 public:
  OpenSessions(const plan::Sessions& sessions, plan::Node& node, Compiler& compiler)
      : SessionRows(sessions, node, compiler),
        gives_start_(plan::contains(node.columns, sessions.start)),
        gives_end_(plan::contains(node.columns, sessions.end)) {}

  void run(Step& step, const Consumer& out) const override {
    const Revision rows = step.revise(slot, collect(step, *input, layout));
    for_each_range(rows.change.stored_entries(), [&](Worker worker, HashRange range) {
      Emitter emitter = emitter_for(worker, out);
      Cursor stored(rows.before);
      std::pmr::vector<Member> members(&step.memory());
      for (Group group(rows, layout, range); group.enter_next();) {
        for (std::span<const Entry> changes = group.changes(); !changes.empty();) {
          step.transaction.check_interrupt();
          changes = changes.subspan(read_around(group, stored, changes[0].bytes, members));
          emit_changes(members, emitter);
        }
      }
      emitter.flush();
    });
  }

 private:
  struct Member {
    Row row;
    Time time = 0;
    Extent before;
    Extent after;
  };

  /// Returns how many changes are among the rows. It starts with the first that has not been dealt with.
  std::size_t read_around(Group& group, Cursor& stored, std::string_view change,
                          std::pmr::vector<Member>& members) const {
    const std::size_t key_size = group.key().bytes.size();
    std::string_view first = change;
    walk_back(stored, group.key(), change, time_at(&change[key_size]),
              [&](const Entry& row) { first = row.bytes; });
    members.clear();
    std::size_t changes = 0;
    for (group.seek(first); group.valid(); group.next()) {
      const Time time = time_at(&group.row().bytes[key_size]);
      if (!members.empty() && !are_close(members.back().time, time)) break;
      members.push_back({group.row(), time});
      changes += group.row().changed() ? 1 : 0;
    }
    return changes;
  }

  void find_sessions(std::span<Member> members, Weight Row::* weight, Extent Member::* extent) const {
    Extent session{kNoTime, kNoTime};
    for (Member& member : members) {
      if (member.row.*weight == 0) continue;
      session = {are_close(session.second, member.time) ? session.first : member.time, member.time};
      member.*extent = session;
    }
    for (Member& member : members | std::views::reverse) {
      if (member.row.*weight == 0) continue;
      if ((member.*extent).first != session.first) session = member.*extent;
      member.*extent = session;
    }
  }

  void emit_changes(std::span<Member> members, Emitter& out) const {
    find_sessions(members, &Row::before, &Member::before);
    find_sessions(members, &Row::after, &Member::after);
    for (const auto& [row, time, before, after] : members) {
      if (row.before != 0 && row.after != 0 && (!gives_start_ || before.first == after.first) &&
          (!gives_end_ || before.second == after.second)) {
        emit(out, row.bytes, row.after - row.before, after);
      } else {
        emit(out, row.bytes, -row.before, before);
        emit(out, row.bytes, row.after, after);
      }
    }
  }

  bool gives_start_;
  bool gives_end_;
};

/// Sessions in a continuous table.
///
/// Rule:  once a gap after a row is final and has no row in it, emit the session that ends there, and forget
/// it. State: the rows of the open sessions by key and time, and their keys by time. Cost:  a probe for each
/// row, however long its session.
class ClosedSessions final : public SessionRows {
 public:
  ClosedSessions(const plan::Sessions& sessions, plan::Node& node, Compiler& compiler)
      : SessionRows(sessions, node, compiler),
        frontier_(sessions.frontier.value()),
        lookback_(sessions.lookback),
        by_time_(compiler.plan(), node.inputs[0]->columns, {}, time_then_key(sessions), {}),
        times_slot_(compiler.add_index(by_time_)) {}

  void run(Step& step, const Consumer& out) const override {
    Collector new_rows(layout, step.blobs());
    Collector new_times(by_time_, step.blobs());
    input->run(step, [&](Worker worker, const Batch& batch) {
      step.transaction.check_interrupt();
      new_rows.add(worker, batch);
      new_times.add(worker, batch);
    });
    Cursor rows(step.revise(slot, new_rows.finish()).after());
    Cursor times(step.revise(times_slot_, new_times.finish()).after());
    const Time below = final_below(*step.connection.context, frontier_, step.streams->watermarks);

    Emitter emitter = emitter_for(0, out);
    Sorter gone_rows(step.blobs());
    Sorter gone_times(step.blobs());
    std::pmr::vector<Entry> session(&step.memory());
    for (times.seek(0); times.valid(); times.next()) {
      const Entry& moment = times.entry();
      const Time time = time_at(moment.bytes.data());
      const Time end = time == kNoTime ? store::kEndOfTime : sql::session_end(time, gap);
      if (end >= below && below != store::kEndOfTime) {
        if (time != kNoTime) await_final(step, frontier_, end);
        break;
      }
      gone_times.add(0, {moment.hash, moment.bytes, -moment.weight});
      const Time start = read_session_ending_at(moment.bytes, rows, session);
      if (!session.empty()) check(step, start, end == store::kEndOfTime ? end : end - lookback_);
      for (const Entry& row : session) {
        emit(emitter, row.bytes, row.weight, {start, time});
        gone_rows.add(0, {row.hash, row.bytes, -row.weight});
      }
    }
    emitter.flush();
    step.revise(slot, gone_rows.finish());
    step.revise(times_slot_, gone_times.finish());
    if (!step.streams->check_session) return;
    Cursor open(step.indexes[slot]);
    for (open.seek(0); open.valid(); open.next()) {
      const std::string_view row = open.entry().bytes;
      check(step, time_at(&row[layout.key(row).size()]), store::kEndOfTime);
    }
  }

 private:
  void check(const Step& step, Time start, Time end) const {
    if (step.streams->check_session && start != kNoTime)
      step.streams->check_session(start - gap - lookback_, end);
  }

  static plan::Order time_then_key(const plan::Sessions& sessions) {
    plan::Order order{{sessions.time}};
    for (const ColumnId column : sessions.partition) order.push_back({column});
    return order;
  }

  /// Gives no rows if the session goes on. Returns the time of its first.
  Time read_session_ending_at(std::string_view moment, Cursor& rows, std::pmr::vector<Entry>& session) const {
    const std::string_view encoded_time = by_time_.sort_key(moment, 0);
    const std::string_view key = moment.substr(encoded_time.size());
    const std::string place = std::string(key).append(encoded_time);
    const Time time = time_at(moment.data());
    session.clear();
    for (rows.seek_key(hash32(key), key, place); rows.valid() && rows.entry().bytes.starts_with(place);
         rows.next())
      session.push_back(rows.entry());
    if (!rows.valid() || !are_close(time, time_at(&rows.entry().bytes[key.size()])))
      return walk_back(rows, {hash32(key), key}, place, time,
                       [&](const Entry& row) { session.push_back(row); });
    session.clear();
    return time;
  }

  plan::Frontier frontier_;
  Time lookback_;
  Layout by_time_;
  Slot times_slot_;
};

}  // namespace

OperatorPtr make(plan::Sessions& sessions, plan::Node& node, Compiler& compiler) {
  if (sessions.frontier) return std::make_shared<ClosedSessions>(sessions, node, compiler);
  return std::make_shared<OpenSessions>(sessions, node, compiler);
}

}  // namespace deltaic::operators
