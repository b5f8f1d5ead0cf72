#include "operators/look_up.hpp"

namespace deltaic::operators {
namespace {

/// Finds the right row in force at a time, in one version of the right index. Of several at the same time it
/// takes the last in the index.
class Versions {
 public:
  Versions(Index rows, const Layout& layout, bool strict)
      : cursor_(std::move(rows)), layout_(layout), strict_(strict) {}

  void enter(const Key& key) {
    key_ = key;
    known_ = false;
  }

  /// Null if there is none. Times must ascend within a key, so that one answer serves many calls.
  const char* at(std::string_view time) {
    if (known_ && !(next_ && applies(*next_, time))) return match_;
    set_version_bound(bound_, key_.bytes, time, layout_, strict_);
    cursor_.seek_key_backwards(key_.hash, key_.bytes, bound_);
    match_ = cursor_.valid() ? cursor_.entry().bytes.data() : nullptr;
    cursor_.seek_key(key_.hash, key_.bytes, bound_);
    next_ = cursor_.valid() ? std::optional(layout_.sort_key(cursor_.entry().bytes, 0)) : std::nullopt;
    known_ = true;
    return match_;
  }

  bool applies(std::string_view right_time, std::string_view time) const {
    return strict_ ? right_time < time : right_time <= time;
  }

 private:
  Cursor cursor_;
  const Layout& layout_;
  bool strict_;
  Key key_;
  std::string bound_;
  bool known_ = false;
  const char* match_ = nullptr;
  /// The time of the right row after the match.
  std::optional<std::string_view> next_;
};

/// `ASOF` joins, inner and left. For `<` and `<=` the times are stored descending, which makes them `>`.
///
/// Rule:  a left row that has changed, or whose match has, leaves with its old match and comes with its new
///        one. A changed right row reaches the left rows from its time until the two matches agree again.
/// State: both inputs by key and time.
/// Cost:  a probe for each changed row, plus the left rows whose match changes.
class AsofJoin final : public Operator {
 public:
  AsofJoin(const plan::AsofJoin& join, plan::Node& node, Compiler& compiler)
      : left_(compiler, *node.inputs[0], join.keys.left, order_for(join.inequality, join.inequality.left),
              node.columns),
        right_(compiler, *node.inputs[1], join.keys.right,
               plan::followed_by(order_for(join.inequality, join.inequality.right), join.ties), node.columns,
               true),
        columns_(node.columns),

        pads_(join.kind == plan::JoinKind::kLeft),
        strict_(join.inequality.strict) {
    if (join.look_up) look_up_.emplace(compiler.plan(), join, node, right_.layout);
  }

  void run(Step& step, const Consumer& out) const override {
    if (look_up_) return look_up_->run(step, *left_.source, right_.advance(step).after(), out);
    const Revision left = left_.advance(step);
    const Revision right = right_.advance(step);
    for_each_range(left.change.stored_entries() + right.change.stored_entries(),
                   [&](Worker worker, HashRange range) {
                     Emitter emitter(left_.layout, &right_.layout, columns_, worker, std::cref(out));
                     Group rows(left, left_.layout, range);
                     Group versions(right, right_.layout, range);
                     Versions before(right.before, right_.layout, strict_);
                     Versions after(right.after(), right_.layout, strict_);
                     while (Group::enter_next(rows, versions)) {
                       before.enter(rows.key());
                       after.enter(rows.key());
                       emit_key(rows, versions.changes(), before, after, emitter);
                     }
                     emitter.flush();
                   });
  }

 private:
  /// Walks the left rows in order, skipping those that neither a left nor a right change can reach.
  void emit_key(Group& rows, std::span<const Entry> right_changes, Versions& before, Versions& after,
                Emitter& out) const {
    std::span<const Entry> left_changes = rows.changes();
    const auto next_right_applies = [&](std::string_view row) {
      return !right_changes.empty() &&
             after.applies(right_.layout.sort_key(right_changes[0].bytes, 0), left_.layout.sort_key(row, 0));
    };
    while (!left_changes.empty() || !right_changes.empty()) {
      rows.seek_past([&](std::string_view row) {
        return !next_right_applies(row) &&
               (left_changes.empty() || compare_bytes(row, left_changes[0].bytes) < 0);
      });
      for (bool reached = true; reached; rows.next()) {
        if (!rows.valid()) return;
        const Row& row = rows.row();
        if (row.changed()) left_changes = left_changes.subspan(1);
        while (next_right_applies(row.bytes)) right_changes = right_changes.subspan(1);
        const std::string_view time = left_.layout.sort_key(row.bytes, 0);
        reached = emit_row(row, before.at(time), after.at(time), out) || row.changed();
      }
    }
  }

  /// Returns whether the match has changed.
  bool emit_row(const Row& row, const char* before, const char* after, Emitter& out) const {
    const auto emit = [&](Weight weight, const char* match) {
      if (match != nullptr || pads_)
        out.emit(weight, row.bytes.data(), match != nullptr ? match : right_.layout.nulls());
    };
    const auto whole = [&](const char* entry) {
      return right_.layout.prefix({entry, 0}, right_.layout.parts().size());
    };
    if (before == after || (before != nullptr && after != nullptr && whole(before) == whole(after))) {
      emit(row.after - row.before, after);
      return false;
    }
    emit(-row.before, before);
    emit(row.after, after);
    return true;
  }

  IndexedInput left_;
  IndexedInput right_;
  Columns columns_;
  std::optional<LookUp> look_up_;
  bool pads_;
  bool strict_;
};

}  // namespace

OperatorPtr make(plan::AsofJoin& join, plan::Node& node, Compiler& compiler) {
  return std::make_shared<AsofJoin>(join, node, compiler);
}

}  // namespace deltaic::operators
