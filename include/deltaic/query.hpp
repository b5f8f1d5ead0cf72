/// One query over files or topics: what `deltaic --from` runs. It is short for a source, a view or a
/// continuous table, and a sink, in a store of their own.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "deltaic/store.hpp"

namespace deltaic {

/// A source or a sink.
struct Endpoint {
  /// A path, glob or folder, bare or after `file://`; `-`; or `kafka://broker/topic`.
  std::string uri;
  /// As in `WITH (...)`.
  std::map<std::string, std::string> options;
};

struct Query {
  std::string sql;
  /// The stream. The query calls it by its topic, its file's name without the extensions, or `stdin`.
  std::optional<Endpoint> source;
  std::map<std::string, Endpoint> dimensions;
  /// Further dimensions, from memory.
  std::map<std::string, Rows> tables;

  /// With either of these more input may come. So each row is given once it is final, or else the query's
  /// changes are, with `_weight`. Without, the result is the batch answer.
  bool follow = false;
  /// A store, from which a later run of the same query resumes.
  std::optional<std::filesystem::path> checkpoint;
  /// The input is complete, so every window closes.
  bool is_final = false;
  /// Where `QueryStream::run` writes.
  Endpoint sink{"-"};

  /// Hears of each choice about the input that its user may not expect, and of rows that are left out or
  /// wait.
  std::function<void(const std::string&)> on_warning;
};

/// Runs a query, in one of three ways. It reads nothing until one of them is called.
class DELTAIC_API QueryStream {
 public:
  explicit QueryStream(Query query, FollowOptions options = {});
  QueryStream(QueryStream&&) noexcept;
  ~QueryStream();

  /// Writes every row to the sink. It returns quietly if that is a pipe which nobody reads any more.
  void run();
  /// Waits for more rows; none at the end. A checkpoint counts them as taken at the next call.
  std::optional<Result> next();
  /// All rows at once, of a query that does not follow. Without `ORDER BY`, row-by-row results keep the
  /// stream's order, and the groups of a batch answer are sorted by key. A checkpoint counts them as taken
  /// once they have all been read from the result.
  Result all();

  /// Its `interrupt` stops those calls.
  Store& store();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

/// Short for `QueryStream(query).all()`.
DELTAIC_API Result query(Query query);

}  // namespace deltaic
