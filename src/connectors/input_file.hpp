/// From a URI to files that can be parsed: found, in a known format, and in UTF-8.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <duckdb.hpp>

#include "deltaic/query.hpp"

namespace deltaic::connectors {

using Warn = std::function<void(const std::string&)>;

enum class FileFormat : std::uint8_t { kJson, kCsv, kParquet };

struct FileOptions {
  std::optional<FileFormat> format;
  std::optional<std::string> encoding;
  std::optional<char> delimiter;
  std::optional<char> decimal_separator;

  /// Refuses a name or a value that it does not know.
  static FileOptions of(const Source& source);
};

struct InputFile {
  /// As the user knows it.
  std::string name;
  /// The file itself, or a copy if it was a pipe or in another encoding.
  std::filesystem::path path;
  FileFormat format = FileFormat::kCsv;
  /// As DuckDB's readers call it.
  std::string compression;
  /// The start of its text, in whole lines.
  std::string head;
};

/// The name that a query calls a stream by.
std::string stream_name(const std::string& uri);

/// The files of a URI in the order of their names, at least one. Copies go in `scratch`.
std::vector<InputFile> open_input(duckdb::ClientContext& context, const std::string& uri,
                                  const FileOptions& options, const std::filesystem::path& scratch,
                                  const Warn& warn);

}  // namespace deltaic::connectors
