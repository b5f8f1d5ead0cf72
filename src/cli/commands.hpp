/// What each command does, once main.cpp has read the arguments. Failures are exceptions.
#pragma once

#include <filesystem>
#include <iosfwd>
#include <map>
#include <optional>
#include <string>

#include "deltaic/deltaic.hpp"

namespace deltaic::cli {

/// The options that every command takes.
struct Common {
  std::string store = ".deltaic";
  std::optional<Format> format;
  std::optional<std::size_t> shards;
};

/// Without a script, reads standard input: as a shell if that is a terminal.
void sql(const Common& common, const std::optional<std::string>& script);
void status(const Common& common);
void graph(const Common& common, GraphFormat format);
/// With a project, it runs that first.
void serve(const Common& common, const ServeOptions& options,
           const std::vector<std::filesystem::path>& project);
void backup(const Common& common, const std::filesystem::path& folder, std::optional<std::uint64_t> keep);
void restore(const Common& common, const std::string& uri, const RestoreOptions& options);

struct RunArguments {
  std::vector<std::filesystem::path> paths;
  /// Tables, and the files that take their place.
  std::map<std::string, std::string> stand_ins;
  bool follow = false;
  bool dry_run = false;
  bool prune = false;
  bool force = false;
  /// What is done with the store afterwards, and the same as `key=value` for a project that Python runs.
  std::function<void(Store&)> afterwards;
  std::vector<std::string> afterwards_in_python;
};
void run(const Common& common, const RunArguments& arguments);
struct MapArguments {
  std::string folder;
  std::string name;
  std::string command;
  unsigned jobs = 1;
  bool retry = false;
};
void map(const Common& common, const MapArguments& arguments);
void demo();
void write_demo(const std::filesystem::path& folder);

void shell(Store& store, Format format);
/// Of the terminal on standard output; zero if that is none.
std::size_t terminal_width();
void list_objects(Store& store, Format format);
/// Writes to standard error, as `deltaic: label: message`.
void report(std::string_view label, std::string_view message);
void warn(const std::string& message);
/// If standard error is a terminal, shows a line there in place of the last. An empty one clears it.
void show_status(const std::string& line);
/// Such as 1.25M.
std::string short_number(double value);

}  // namespace deltaic::cli
