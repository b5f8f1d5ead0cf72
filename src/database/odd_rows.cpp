#include "database/odd_rows.hpp"

#include "sql/rejects.hpp"
#include "store/rows/scan.hpp"
#include "views/chain_views.hpp"

namespace deltaic::database {
namespace {

std::string last_reject(const store::Transaction& transaction, const store::Object& rejects) {
  std::string last;
  store::Scan scan(transaction, rejects, std::array<std::size_t, 2>{0, 1});
  scan.add_current_rows({.first = rejects.contents.position.next_row_id - 1});
  scan.read_in_order([&](duckdb::DataChunk& rows) {
    const duckdb::Value position = rows.GetValue(1, 0);
    last = (position.IsNull() ? "" : position.ToString() + ": ") + rows.GetValue(0, 0).ToString();
  });
  return last;
}

std::string rows_were(std::uint64_t count) {
  return std::to_string(count) + (count == 1 ? " row was" : " rows were");
}

}  // namespace

OddRows::OddRows(const store::Transaction& transaction) {
  const store::Contents none;
  transaction.objects().for_each_change(transaction.base().objects, [&](const store::ObjectPtr& old,
                                                                        const store::ObjectPtr& object) {
    if (!object) return;
    const store::Contents& before = old ? old->contents : none;
    const store::Contents& after = object->contents;
    if (after.position == before.position) return;
    if (after.timeline.rows_ahead > before.timeline.rows_ahead) {
      counts_[object->name()].ahead = after.timeline.rows_ahead - before.timeline.rows_ahead;
      counts_[object->name()].all_ahead = after.timeline.rows_ahead;
    }
    // The rejects of a replaced file leave as those of its new text come.
    const auto added = static_cast<std::uint64_t>(after.position.next_row_id - before.position.next_row_id);
    // A chain's save tells of its failures itself.
    if (const store::ObjectPtr owner = sql::owner_of_rejects(transaction, *object);
        owner && added > 0 && after.rows > 0 && !views::is_dataset(transaction, *owner)) {
      counts_[owner->name()].rejected = std::min(added, after.rows);
      counts_[owner->name()].last_rejected = last_reject(transaction, *object);
    }
  });
}

void OddRows::add(OddRows later) {
  for (auto& [name, count] : later.counts_) {
    Count& total = counts_[name];
    total.rejected += count.rejected;
    total.ahead += count.ahead;
    total.all_ahead = std::max(total.all_ahead, count.all_ahead);
    if (count.rejected > 0) total.last_rejected = std::move(count.last_rejected);
  }
}

std::vector<std::string> OddRows::take_messages() {
  std::vector<std::string> messages;
  for (const auto& [name, count] : std::exchange(counts_, {})) {
    if (count.rejected > 0)
      messages.push_back(rows_were(count.rejected) + " left out, and went to rejects('" + name +
                         "'); the last is " + count.last_rejected);
    if (count.ahead > 0) {
      messages.push_back(name + ": " + rows_were(count.ahead) + " more than max_ahead ahead of the clock (" +
                         std::to_string(count.all_ahead) +
                         " so far). Such a row is kept, but does not move the watermark; for a simulation, "
                         "set max_ahead = 'none'");
    }
  }
  return messages;
}

}  // namespace deltaic::database
