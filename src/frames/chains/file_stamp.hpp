// Telling whether a local file is as it was.
#pragma once

#include <sys/stat.h>

#include <chrono>
#include <string>

namespace deltaic::frames::chains {

/// File times advance in ticks of at most this, so a second write within one may leave no trace.
inline constexpr std::chrono::nanoseconds kCoarseTick = std::chrono::seconds(2);

std::chrono::nanoseconds since_epoch(const timespec& time);

/// The time of the last status change is part of it, since programs such as `cp -p` set `mtime` back.
std::string etag_of(const struct stat& status);

/// A digest of the bytes. It is empty where there is no regular file to read.
std::string content_digest(const std::string& path);

}  // namespace deltaic::frames::chains
