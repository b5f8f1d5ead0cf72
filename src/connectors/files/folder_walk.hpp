// Finding the files below a folder, for sources and for chains of functions.
#pragma once

#include <sys/stat.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace deltaic::connectors {

/// A glob for each name of a path, where `**` stands for any number of names.
using Pattern = std::span<const std::string>;
inline constexpr const char* kAnyDepth = "**";
inline constexpr const char* kGlobSigns = "*?[";

/// Whether the pattern takes this path or, for a folder, could take one below it.
bool matches(Pattern pattern, std::string_view path, bool is_folder);

struct FoundFile {
  /// Below the folder.
  std::string path;
  struct stat status{};
  bool is_behind_link = false;
};

struct Walk {
  std::string folder;
  Pattern pattern;
  /// If set, other names of files and folders are passed over.
  std::function<bool(const std::string&)> takes_name;
  std::function<void()> check_interrupt;
};

/// The regular files that the pattern takes, in no order. It follows links, but not in a circle, and leaves
/// out the folders of stores. A folder that cannot be read in full is an `InputError`.
std::vector<FoundFile> walk_folder(const Walk& walk);

}  // namespace deltaic::connectors
