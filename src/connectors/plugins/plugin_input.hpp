#pragma once

#include <deque>

#include "connectors/contract/input.hpp"
#include "deltaic/connector.hpp"
#include "sql/arrow_input.hpp"

namespace deltaic::connectors {

/// The `Input` of a registered `Source`. Its blocks have typed rows, and its bookmark is the position after
/// the last change that was read to its end.
class PluginInput final : public Input {
 public:
  PluginInput(const SourceSettings& settings, std::string bookmark, Surroundings& surroundings);

  /// Those that the source has now.
  std::vector<store::Column> columns();

  void look() override;
  /// For a source that appends. Anything but new rows is an `InputError`.
  std::optional<Block> read(std::size_t bytes) override;
  std::string bookmark() override { return position_; }
  bool is_at_a_commit() const override { return !is_in_change_; }
  Backlog backlog() const override;

  struct Head {
    /// Empty if its first part has no rows.
    std::vector<store::Column> columns;
    bool is_whole = false;
    /// Its first part has rows without weights, so no later part may retract any.
    bool only_adds = false;
  };
  /// Begins the next change; none at the end.
  std::optional<Head> next_change();
  /// The next rows of that, some of which may be retractions; none at its end.
  std::optional<Block> read_change();

 private:
  /// False at the end.
  bool next_part();
  void add_rows(duckdb::DataChunk& rows);
  /// Copies some rows to the last block that is ready, if that has their sign.
  void add_copy(duckdb::DataChunk& rows, const duckdb::SelectionVector& chosen, std::size_t count,
                bool retracts);

  std::string place_;
  Surroundings& surroundings_;
  std::unique_ptr<Source> source_;
  std::string position_;
  bool is_at_end_ = true;
  bool is_in_change_ = false;
  /// The part that is being read, its rows and their columns.
  SourceChange part_;
  std::optional<sql::ArrowReader> reader_;
  std::vector<store::Column> columns_;
  /// Of the change.
  std::uint64_t rows_read_ = 0;
  std::deque<Block> ready_;
};

}  // namespace deltaic::connectors
