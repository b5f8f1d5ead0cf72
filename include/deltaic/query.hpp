/// One query over files, without a store: what `deltaic --from` runs.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "deltaic/result.hpp"

namespace deltaic {

struct Source {
  /// A path, glob or folder, bare or after `file://`; `-` is standard input.
  std::string uri;
  /// `format`, `encoding`, `delimiter` and `decimal_separator`. What is not given is found from the files.
  std::map<std::string, std::string> options;
};

struct Query {
  std::string sql;
  /// The stream. The query calls it by its file's name without the extensions, or `stdin`.
  std::optional<Source> source;
  std::map<std::string, Source> dimensions;
  /// Further dimensions, from memory.
  std::map<std::string, Rows> tables;
  /// Hears of each choice about a file that its user may not expect.
  std::function<void(const std::string&)> on_warning;
};

/// The answer over all of the input. Without `ORDER BY`, row-by-row results keep the stream's order, and
/// groups are sorted by key.
DELTAIC_API Result query(Query query);

}  // namespace deltaic
