#include <utility>

#include <duckdb/common/arrow/arrow.hpp>

#include "deltaic/arrow.hpp"

namespace deltaic {

Rows::Rows(ArrowArrayStream* stream) {
  if (stream == nullptr || stream->release == nullptr) {
    throw InputError("this Arrow stream was already read or released; make a new one");
  }
  stream_ = std::make_unique<ArrowArrayStream>(*stream);
  stream->release = nullptr;
}

Rows::Rows(Rows&&) noexcept = default;

Rows& Rows::operator=(Rows&& other) noexcept {
  std::swap(stream_, other.stream_);
  return *this;
}

Rows::~Rows() {
  if (stream_ && stream_->release != nullptr) stream_->release(stream_.get());
}

void Rows::export_to(ArrowArrayStream* out) {
  *out = *stream_;
  stream_->release = nullptr;
}

}  // namespace deltaic
