#pragma once

#include <memory>

#include "deltaic/error.hpp"

/// Defined by the Apache Arrow C stream interface, which every Arrow library declares.
struct ArrowArrayStream;

namespace deltaic {

/// Owns an Arrow C stream of record batches: the one way that rows go into and out of Deltaic.
class DELTAIC_API Rows {
 public:
  /// Takes over `stream`, and marks it as released.
  explicit Rows(ArrowArrayStream* stream);
  Rows(Rows&&) noexcept;
  Rows& operator=(Rows&&) noexcept;
  ~Rows();

  ArrowArrayStream& stream() { return *stream_; }
  /// Moves the stream to `out`, whose owner must release it.
  void export_to(ArrowArrayStream* out);

 private:
  std::unique_ptr<ArrowArrayStream> stream_;
};

}  // namespace deltaic
