#pragma once

#include "connectors/contract/surroundings.hpp"
#include "connectors/files/open_file.hpp"

namespace deltaic::connectors {

/// Copies a pipe to a file without a name, so that it can be read like a file that grows.
class Spool {
 public:
  /// `uri` is that of standard input, or the path of a pipe.
  explicit Spool(const std::string& uri);

  /// Copies what the pipe has now, until the copy has `size` bytes.
  void take_what_is_there(std::uint64_t size);
  void take_all(const Surroundings& surroundings);
  /// Frees the disk space of bytes that will not be read again. The head stays, since it tells the format.
  void forget_before(std::uint64_t offset) const;

  const OpenFile& copy() const { return copy_; }
  bool has_ended() const { return has_ended_; }
  /// Tells this pipe from that of another process.
  std::uint64_t identity() const { return identity_; }

 private:
  /// False if nothing came in time.
  bool take_some(int milliseconds);

  OpenFile pipe_;
  OpenFile copy_;
  std::uint64_t identity_;
  std::uint64_t size_ = 0;
  bool has_ended_ = false;
  std::string buffer_;
};

}  // namespace deltaic::connectors
