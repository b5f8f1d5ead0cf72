#include "connectors/formats/change_events.hpp"

#include "connectors/formats/spelling.hpp"

namespace deltaic::connectors {
namespace {

/// Finds the parts of an event, with or without its schema around it.
class Envelope final : public ValueTarget {
 public:
  struct Text final : ValueTarget {
    Text() : ValueTarget(true) {}
    void scalar(const Scalar& value) override { json = value.text; }
    std::string_view json;
  };
  struct Source final : ValueTarget {
    ValueTarget& field(std::string_view key) override {
      return key == "lsn" ? static_cast<ValueTarget&>(position) : discard;
    }
    /// In PostgreSQL's log.
    Text position;
    Discard discard;
  };

  ValueTarget& field(std::string_view key) override {
    if (key == "payload") return *this;
    if (key == "schema") return schema;
    if (key == "before") return before;
    if (key == "after") return after;
    if (key == "source") return source;
    has_other_keys = true;
    return key == "op" ? static_cast<ValueTarget&>(operation) : source.discard;
  }

  Text schema;
  JsonValue before;
  JsonValue after;
  JsonValue operation;
  Source source;
  bool has_other_keys = false;
};

const JsonValue* find_member(const JsonValue& row, const std::string& name) {
  auto found = std::ranges::find(row.parts, name, &JsonValue::key);
  if (found == row.parts.end())
    found = std::ranges::find_if(
        row.parts, [&](const JsonValue& part) { return duckdb::StringUtil::CIEquals(part.key, name); });
  return found == row.parts.end() ? nullptr : &*found;
}

/// A table may have columns with the names of the two parts.
bool has_key_schema(const JsonValue& key) {
  return key.parts.size() == 2 && key["payload"].form == JsonValue::Form::kObject &&
         find_member(key, "schema") != nullptr;
}

/// What Debezium writes in a delete for a NOT NULL column that the log does not have.
bool is_filler(const JsonValue& value) {
  return value.parts.empty() &&
         (value.text.empty() || value.text == "0" || value.text == "0.0" || value.text == "false" ||
          value.text == "AA==" || value.text.starts_with("1970-01-01T00:00:00"));
}

}  // namespace

void ChangeEvents::walk(std::string_view text, std::string_view message_key, RowTarget& rows) {
  if (trimmed(text) == "null" || trimmed(text).empty()) return walk_tombstone(message_key, rows);
  Envelope event;
  json_.walk(text, event);
  // A tombstone that was written out with a schema around it.
  if (!event.has_other_keys && event.before.is_null() && event.after.is_null() &&
      text.find("\"payload\"") != text.npos)
    return walk_tombstone(message_key, rows);
  const std::string& operation = event.operation.text;
  if (operation == "t") return rows.truncate();
  if (operation.size() != 1 || operation.find_first_of("crud") != 0)
    throw BadRecord("it is not a Debezium event whose op is c, r, u, d or t");
  learn_schema(event.schema.json);
  rows.declare(schema_.columns);
  const std::string_view change = event.source.position.json;
  const bool has_old_key = has_key(event.before);
  if (operation == "d") {
    if (has_old_key && !has_filler_as_key(event.before, message_key))
      return delete_key(event.before, schema_.type, change, rows);
    if (delete_message_key(message_key, change, rows)) return;
    throw BadRecord("it deletes a row without telling its " +
                    duckdb::StringUtil::Join(duckdb::vector<std::string>(key_.begin(), key_.end()), " and ") +
                    "; use the table's primary key as key, or give the table REPLICA IDENTITY FULL");
  }
  if (event.after.form != JsonValue::Form::kObject) throw BadRecord("it has no object after the change");
  // An update may change the key.
  if (has_old_key) delete_key(event.before, schema_.type, change, rows);
  ValueTarget& row = rows.begin_row(false);
  bool keeps_values = false;
  for (const JsonValue& value : event.after.parts) {
    const JsonValue& known = is_unavailable(value) ? event.before[value.key] : value;
    const bool is_kept = &known != &value && (known.is_null() || is_unavailable(known) ||
                                              (known.is_string() && known.text.empty()));
    is_kept ? row.field(value.key).null() : schema_.type.field(value.key).show(known, row.field(value.key));
    if (is_kept) rows.keep_value(value.key);
    keeps_values |= is_kept;
  }
  // PostgreSQL's change of key comes as a delete and a create.
  if (keeps_values && (has_old_key || operation == "c")) rows.link_row(change);
  rows.end_row();
}

void ChangeEvents::walk_tombstone(std::string_view message_key, RowTarget& rows) try {
  delete_message_key(message_key, std::nullopt, rows);
} catch (const BadRecord&) {
  return;
}

void ChangeEvents::learn_schema(std::string_view text) {
  if (text == schema_.text) return;
  JsonValue description;
  if (text.starts_with('{')) json_.walk(text, description);
  const ConnectType envelope(description);
  const ConnectType& after = envelope.field("after");
  schema_ = {std::string(text), after.fields().empty() ? envelope.field("before") : after};
  for (const ConnectType& field : schema_.type.fields()) {
    if (!field.name().empty()) schema_.columns.push_back({field.name(), field.sql_type()});
  }
}

bool ChangeEvents::has_key(const JsonValue& row) const {
  return row.form == JsonValue::Form::kObject && std::ranges::all_of(key_, [&](const std::string& name) {
           const JsonValue* value = find_member(row, name);
           return value != nullptr && !value->is_null() && !is_unavailable(*value);
         });
}

bool ChangeEvents::has_filler_as_key(const JsonValue& row, std::string_view message_key) {
  const auto is_filled_in = [&](const std::string& name) { return is_filler(*find_member(row, name)); };
  if (std::ranges::none_of(key_, is_filled_in)) return false;
  const JsonValue message = parse_key(message_key);
  const JsonValue& own = has_key_schema(message) ? message["payload"] : message;
  const auto is_own = [&](const std::string& name) { return find_member(own, name) != nullptr; };
  return !own.parts.empty() && !std::ranges::all_of(key_, is_own) &&
         std::ranges::all_of(row.parts,
                             [&](const JsonValue& value) { return is_own(value.key) || is_filler(value); });
}

JsonValue ChangeEvents::parse_key(std::string_view message_key) {
  JsonValue key;
  if (message_key.starts_with('{')) json_.walk(message_key, key);
  return key;
}

/// The other columns of a delete may hold fillers, which need not fit their types.
void ChangeEvents::delete_key(const JsonValue& row, const ConnectType& type,
                              std::optional<std::string_view> change, RowTarget& rows) const {
  ValueTarget& target = rows.begin_row(true);
  for (const std::string& name : key_) {
    const JsonValue& value = *find_member(row, name);
    type.field(value.key).show(value, target.field(value.key));
  }
  if (change) rows.link_row(*change);
  rows.end_row();
}

bool ChangeEvents::delete_message_key(std::string_view message_key, std::optional<std::string_view> change,
                                      RowTarget& rows) {
  JsonValue key = parse_key(message_key);
  if (key_.empty() && !message_key.empty()) key.form = JsonValue::Form::kObject;
  const bool has_schema = has_key_schema(key);
  const JsonValue& row = has_schema ? key["payload"] : key;
  if (!has_key(row)) return false;
  delete_key(row, has_schema ? ConnectType(key["schema"]) : schema_.type, change, rows);
  return true;
}

}  // namespace deltaic::connectors
