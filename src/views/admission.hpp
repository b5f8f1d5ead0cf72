// Decides which new rows of a stream a continuous table takes.
//
// A row is late if it could change an output that was final by its table's watermark just before that row.
// That depends only on the rows before it, and so not on how they were batched or when they were refreshed.
#pragma once

#include "operators/operator.hpp"
#include "plan/node.hpp"
#include "views/reject_writer.hpp"

namespace deltaic::views {

class Admission {
 public:
  /// The table has written its rows before `written_below`. `rejects` may be null.
  Admission(duckdb::ClientContext& context, const store::Transaction& transaction,
            const plan::Continuity& continuity, store::Time written_below, RejectWriter* rejects)
      : context_(context),
        transaction_(transaction),
        continuity_(continuity),
        written_below_(written_below),
        rejects_(rejects) {}

  /// The rows after a cursor, less those that are late or have no time.
  operators::StreamPart since(const store::Object& stream, const store::InputCursor& cursor) const;
  /// The rows before an id, less those that have no time. Nothing was final when they came, so none is late.
  operators::StreamPart before(const store::Object& stream, store::RowId end) const;

 private:
  struct Suspect {
    store::RowId id;
    store::Time time;
    store::Time watermark;
  };

  /// Calls `visit` with the ids and times of each batch of the part, in order, if the table cares about time.
  void read_times(
      const store::Object& stream, const operators::StreamPart& part,
      const std::function<void(const store::RowId*, const std::vector<store::Time>&)>& visit) const;
  void refuse_late(store::ObjectId stream, const std::vector<Suspect>& suspects,
                   operators::StreamPart& part) const;
  void report(const store::Object& stream, const operators::StreamPart& part) const;

  duckdb::ClientContext& context_;
  const store::Transaction& transaction_;
  const plan::Continuity& continuity_;
  store::Time written_below_;
  RejectWriter* rejects_;
};

}  // namespace deltaic::views
