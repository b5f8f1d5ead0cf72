#pragma once

#include <CLI/CLI.hpp>

#include "commands.hpp"

namespace deltaic::cli {

/// `deltaic --from`, and its flags.
class FromCommand {
 public:
  explicit FromCommand(CLI::App& app);

  bool is_chosen() const { return from_->count() > 0; }
  /// The one argument that is no flag.
  const std::string& query_text() const { return query_.sql; }
  void run(const Common& common);

 private:
  void add_source_flags(CLI::App& app);
  void complete_query(const Common& common);

  CLI::Option* from_;
  Query query_;
  Endpoint source_;
  std::vector<std::string> dimensions_;
  std::vector<std::string> dimension_options_;
  std::vector<std::string> sink_options_;
  std::vector<std::string> source_options_;
  std::vector<std::string> types_;
  std::vector<std::string> kafka_settings_;
};

/// Reads the `NAME=VALUE`s of a flag.
std::map<std::string, std::string> assignments(const std::string& flag,
                                               const std::vector<std::string>& texts);

}  // namespace deltaic::cli
