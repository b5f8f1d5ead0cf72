#pragma once

#include "connectors/formats/connect_type.hpp"
#include "connectors/formats/json_walker.hpp"
#include "connectors/formats/row_target.hpp"

namespace deltaic::connectors {

/// Shows Debezium's events to a target, as the rows that they delete and add. Texts need `kBlockPadding`. Use
/// one for each thread.
class ChangeEvents {
 public:
  /// `key` names the columns of the source's key that an event must supply.
  explicit ChangeEvents(std::vector<std::string> key) : key_(std::move(key)) {}

  /// `message_key` is empty if there is none. Throws `BadRecord`.
  void walk(std::string_view text, std::string_view message_key, RowTarget& rows);
  /// The delete before it has mostly done its work. But compaction leaves only the tombstone, so one that has
  /// the source's key deletes too. Any other is ignored.
  void walk_tombstone(std::string_view message_key, RowTarget& rows);

  /// Compaction takes the events that tell how a row's other columns changed. So this throws `BadRecord` if
  /// the source's key has a column that the message's lacks.
  void check_compaction_key(std::string_view message_key);

 private:
  /// The types of a message, kept for as long as its schema is spelled the same.
  struct KnownSchema {
    std::string text;
    ConnectType type;
    std::vector<store::Column> columns;
    std::map<std::string, std::string> defaults;
  };
  /// See `RowTarget::claim_value`.
  struct Claims {
    std::vector<const JsonValue*> values;
    bool needs_row = false;
  };

  void learn_schema(std::string_view text);
  bool has_key(const JsonValue& row) const;
  bool changes_key(const JsonValue& before, const JsonValue& after) const;
  bool may_be_filler(const JsonValue& value) const;
  /// Returns false if `before` cannot tell the source's key.
  bool delete_old_row(const JsonValue& before, std::string_view message_key,
                      std::optional<std::string_view> change, RowTarget& rows);
  /// Whether the table's own key, as a message has it, has all columns of the source's.
  bool is_covered_by(const JsonValue& own) const;
  JsonValue parse_key(std::string_view message_key);
  void delete_key(const JsonValue& row, const ConnectType& type, std::optional<std::string_view> change,
                  RowTarget& rows, const Claims& claims) const;
  bool delete_message_key(std::string_view message_key, std::optional<std::string_view> change,
                          RowTarget& rows);

  std::vector<std::string> key_;
  JsonWalker json_;
  KnownSchema schema_;
};

}  // namespace deltaic::connectors
