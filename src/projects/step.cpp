#include "base/hash.hpp"
#include "database/delta.hpp"
#include "database/step_inputs.hpp"
#include "database/store_impl.hpp"
#include "projects/staged_files.hpp"
#include "projects/step_clock.hpp"
#include "projects/varying_calls.hpp"
#include "sql/clock_watch.hpp"
#include "sql/definitions.hpp"
#include "store/files/record.hpp"

namespace deltaic {
namespace {

using database::Connection;
using store::InputCursor;

/// What a step's last run left in its note. The record holds the code, whether the step may be skipped, a
/// list of the used objects (id, rows changed, next row id, hash of the definition), and a list of cursors
/// (the first three of those).
struct LastRun {
  struct Used {
    InputCursor state;
    std::uint64_t definition = 0;
  };

  std::string code;
  bool may_skip = false;
  std::vector<Used> used;
  std::vector<InputCursor> cursors;

  static InputCursor read_cursor(store::RecordReader& in) {
    return {in.number(), {in.number(), static_cast<store::RowId>(in.number())}};
  }

  static void write_cursor(store::RecordWriter& out, const InputCursor& cursor) {
    out.number(cursor.input);
    out.number(cursor.position.changed_rows);
    out.number(cursor.position.next_row_id);
  }

  static LastRun decode(const std::string& note) {
    store::RecordReader in(note);
    const auto read_used = [](store::RecordReader& item) { return Used{read_cursor(item), item.number()}; };
    return {in.text(), in.flag(), in.list(read_used), in.list(read_cursor)};
  }

  std::string encode() const {
    store::RecordWriter out;
    out.bytes(code);
    out.number(may_skip ? 1 : 0);
    out.list(used, [](store::RecordWriter& item, const Used& object) {
      write_cursor(item, object.state);
      item.number(object.definition);
    });
    out.list(cursors, write_cursor);
    return out.finish();
  }
};

/// Of all that a reader can see of it.
std::uint64_t hash_of(const store::Definition& definition) {
  auto text = definition.name.to_sql() + definition.sql;
  for (const auto& column : definition.columns)
    text.append(",").append(column.name).append(" ").append(column.type.ToString());
  return hash64(text);
}

bool is_unchanged(const store::Transaction& transaction, const LastRun::Used& used) {
  const auto object = transaction.find(used.state.input);
  return object && object->contents.position == used.state.position &&
         hash_of(*object->definition) == used.definition && !transaction.is_stale(*object);
}

}  // namespace

struct Step::Impl {
  Store::Impl& store;
  /// Held until the transaction ends, so that no other thread's call becomes part of it.
  std::unique_lock<std::recursive_mutex> turn;
  std::string name;
  std::string note_key;
  std::string code;
  LastRun last;
  bool is_needed = true;
  std::map<store::ObjectId, store::Position> cursors;
  std::optional<projects::StepClock> clock;
  /// Present while the step is open.
  std::optional<database::StepInputs> inputs;
  std::optional<projects::VaryingCalls> varying;
  /// Absent in a run that is one transaction, which commits and publishes for it.
  std::optional<projects::StagedFiles> files;

  template <class Body>
  void run(Body body) {
    if (!inputs) throw QueryError("the step " + name + " has ended");
    store.call([&](database::Connection& connection) {
      if (!connection.in_transaction())
        throw QueryError("the step " + name + " is a transaction, which it must not end itself");
      connection.run(database::Connection::Intent::kMayWrite,
                     [&](store::Transaction& transaction) { body(connection, transaction); });
    });
  }

  void save(store::Transaction& transaction, bool read_files) {
    LastRun now{.code = code, .may_skip = !read_files && inputs->read_only_tables() && !varying->any()};
    for (const auto& cursor : last.cursors) cursors.try_emplace(cursor.input, cursor.position);
    for (const auto id : inputs->objects()) {
      const auto object = transaction.find(id);
      if (!object) continue;
      now.used.push_back({{id, object->contents.position}, hash_of(*object->definition)});
      // A plain view or a macro.
      if (!store::has_rows(object->category()) && sql::names_the_clock(object->definition->sql))
        now.may_skip = false;
    }
    for (const auto& [id, position] : cursors) {
      if (transaction.find(id)) now.cursors.push_back({id, position});
    }
    transaction.set_note(note_key, now.encode());
  }

  void end() {
    inputs.reset();
    varying.reset();
    files.reset();
    clock.reset();
    turn = {};
  }
};

Step::Step(Store& store, const std::string& pipeline, const std::string& name, const std::string& code,
           bool always)
    : impl_(new Impl{*store.impl_, std::unique_lock(store.impl_->turns), name,
                     "step " + pipeline + "/" + name, code}) {
  impl_->store.call([&](database::Connection& connection) {
    if (!connection.is_running_as_one()) {
      connection.begin(Connection::Intent::kWrites);
      impl_->files.emplace(connection.session());
    }
    const auto& transaction = connection.session().transaction();
    const auto& last = impl_->last = LastRun::decode(transaction.note(impl_->note_key));
    impl_->is_needed =
        always || !last.may_skip || last.code != code ||
        !std::ranges::all_of(last.used, [&](const auto& used) { return is_unchanged(transaction, used); });
    impl_->clock.emplace(connection);
    impl_->inputs.emplace(connection.session());
    impl_->varying.emplace(connection.session());
  });
}

Step::~Step() {
  try {
    roll_back();
  } catch (const Error&) {
    return;  // The store was closed, which rolled back.
  }
}

bool Step::is_needed() const { return impl_->is_needed; }

Delta Step::read_delta(const std::string& table) {
  std::optional<Delta> delta;
  impl_->run([&](database::Connection& connection, const store::Transaction& transaction) {
    const auto object = sql::require_rows(transaction, sql::parse_name(table));
    const auto& cursors = impl_->last.cursors;
    const auto cursor = std::ranges::find(cursors, object->id, &InputCursor::input);
    delta = database::read_delta(connection.context(), transaction, *object,
                                 cursor == cursors.end() ? std::nullopt : std::optional(cursor->position));
    impl_->cursors[object->id] = object->contents.position;
  });
  return *delta;
}

StepReport Step::commit(bool read_files) {
  StepReport report{.name = impl_->name, .outcome = "skipped", .kind = "step"};
  impl_->run([&](database::Connection&, store::Transaction& transaction) {
    if (!impl_->is_needed) return;
    // A table that changed after its delta was read has more for the next run.
    const auto is_behind = [&](const auto& cursor) {
      const auto object = transaction.find(cursor.first);
      return object && object->contents.position != cursor.second;
    };
    impl_->save(transaction, read_files || std::ranges::any_of(impl_->cursors, is_behind));
    report = impl_->clock->report(impl_->name, "step");
  });
  if (impl_->files) {
    impl_->store.call([](database::Connection& connection) { connection.commit(); });
    impl_->files->publish();
  }
  report.seconds = impl_->clock->seconds();
  impl_->end();
  return report;
}

void Step::roll_back() {
  if (!impl_->inputs) return;
  const auto turn = std::move(impl_->turn);
  impl_->end();
  impl_->store.call([](database::Connection& connection) {
    if (connection.in_transaction() && !connection.is_running_as_one()) connection.roll_back();
  });
}

}  // namespace deltaic
