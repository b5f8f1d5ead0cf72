#pragma once

#include "database/script.hpp"
#include "subscriptions/feed.hpp"

namespace deltaic::wire {

/// The rows of one statement, on their way to the client.
class RowSource {
 public:
  virtual ~RowSource() = default;

  /// Null at the end. They are lent until the next call.
  virtual duckdb::DataChunk* next() = 0;
  /// Frees the connection for another statement. The rest of the rows then wait, on disk if they are many.
  virtual void settle() {}

  std::vector<std::string> names;
  Types types;
};

/// Null for a statement that gives no rows.
std::unique_ptr<RowSource> rows_of(duckdb::ClientContext& context, database::Answer answer);

/// Each row has `_version` and `_weight` before its columns, and one of weight zero ends a version. There is
/// no end; `wait` is called when there is nothing to give.
std::unique_ptr<RowSource> subscribed_rows(std::unique_ptr<subscriptions::Feed> feed,
                                           std::function<void(const subscriptions::Bell&)> wait);

}  // namespace deltaic::wire
