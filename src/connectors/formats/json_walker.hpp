#pragma once

#include <memory>

#include "connectors/formats/value_target.hpp"

namespace deltaic::connectors {

/// Shows JSON to a target. Numbers keep their digits, and NaN and Infinity count as numbers. Use one for each
/// thread.
class JsonWalker {
 public:
  static constexpr int kDeepestNesting = 64;

  JsonWalker();
  ~JsonWalker();

  /// The text must be one object, and have `kBlockPadding` readable bytes after it. Throws `BadRecord`.
  void walk(std::string_view text, ValueTarget& target);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace deltaic::connectors
