#include "connectors/formats/change_events.hpp"

#include <charconv>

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
      if (key == "ts_ms") return time;
      if (key == "snapshot") return snapshot;
      if (key == "pos" || key == "scn") return other_position;
      return key == "lsn" ? static_cast<ValueTarget&>(position) : discard;
    }
    LogPlace place() const {
      const auto number = [](std::string_view json) {
        std::uint64_t value = 0;
        if (json.starts_with('"')) json.remove_prefix(1);
        std::from_chars(json.data(), json.data() + json.size(), value);
        return value;
      };
      return {number(time.json), std::max(number(position.json), number(other_position.json))};
    }
    Text time;
    Text snapshot;
    /// In PostgreSQL's log.
    Text position;
    /// In MySQL's or Oracle's.
    Text other_position;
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

const JsonValue& columns_of_key(const JsonValue& key) { return has_key_schema(key) ? key["payload"] : key; }

/// What Debezium writes in a delete for a NOT NULL column that the log does not have, and that has no
/// default.
bool is_zero_value(const JsonValue& value) {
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
  // A message that an application wrote to the log changes no row.
  if (operation == "m") return;
  rows.place_change(event.source.place());
  if (operation == "t") return rows.truncate();
  if (operation.size() != 1 || operation.find_first_of("crud") != 0)
    throw BadRecord("it is not a Debezium event whose op is c, r, u, d or t");
  learn_schema(event.schema.json);
  rows.declare(schema_.columns);
  const std::string_view change = event.source.position.json;
  const bool has_old_key = has_key(event.before);
  if (operation == "d") {
    if (has_old_key && delete_old_row(event.before, message_key, change, rows)) return;
    if (delete_message_key(message_key, change, rows)) return;
    throw BadRecord("it deletes a row without telling its " +
                    duckdb::StringUtil::Join(duckdb::vector<std::string>(key_.begin(), key_.end()), " and ") +
                    "; use the table's primary key as key, or give the table REPLICA IDENTITY FULL");
  }
  if (event.after.form != JsonValue::Form::kObject) throw BadRecord("it has no object after the change");
  const bool lacks_values = std::ranges::any_of(event.after.parts, is_unavailable);
  // An update may change the key.
  if (has_old_key && changes_key(event.before, event.after)) {
    const auto link = lacks_values ? std::optional(change) : std::nullopt;
    if (!delete_old_row(event.before, message_key, link, rows))
      delete_key(event.before, schema_.type, link, rows, {});
  }
  // It may also have changed a key that is not the table's own, unless that still finds the same row.
  const JsonValue message = parse_key(operation == "u" && !has_old_key ? message_key : "");
  const JsonValue& own = columns_of_key(message);
  const bool is_doubtful = !is_covered_by(own);
  ValueTarget& row = rows.begin_row(false);
  for (const JsonValue& value : event.after.parts) {
    const JsonValue& known = is_unavailable(value) ? event.before[value.key] : value;
    const bool is_kept = &known != &value && (known.is_null() || is_unavailable(known) ||
                                              (known.is_string() && known.text.empty()));
    is_kept ? row.field(value.key).null() : schema_.type.field(value.key).show(known, row.field(value.key));
    if (is_kept) rows.keep_value(value.key);
    if (is_doubtful && find_member(own, value.key) != nullptr) rows.claim_value(value.key, true);
  }
  if (operation == "u" && !has_old_key && own.parts.empty()) rows.expect_row();
  if (event.source.snapshot.json.starts_with("\"last")) rows.end_snapshot();
  // PostgreSQL's change of key comes as a delete and a create.
  if (lacks_values && (operation == "c" || (has_old_key && changes_key(event.before, event.after))))
    rows.link_row(change);
  rows.end_row();
}

void ChangeEvents::walk_tombstone(std::string_view message_key, RowTarget& rows) try {
  delete_message_key(message_key, std::nullopt, rows);
} catch (const BadRecord&) {
  return;
}

void ChangeEvents::check_compaction_key(std::string_view message_key) {
  const JsonValue message = parse_key(message_key);
  const JsonValue& own = columns_of_key(message);
  if (own.parts.empty() || is_covered_by(own)) return;
  std::string names;
  for (const JsonValue& column : own.parts) names += (names.empty() ? "" : ", ") + column.key;
  throw BadRecord("its topic is compacted by " + names +
                      ", which can hide changes of the source's key; set key = '" + names +
                      "', and use CREATE INDEX to find rows by other columns",
                  BadRecord::Cause::kAmbiguous);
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
  for (const JsonValue& part : description["fields"].parts) {
    if (part["field"].text != "before") continue;
    for (const JsonValue& column : part["fields"].parts) {
      if (!column["default"].is_null()) schema_.defaults[column["field"].text] = column["default"].text;
    }
  }
}

bool ChangeEvents::has_key(const JsonValue& row) const {
  return row.form == JsonValue::Form::kObject && std::ranges::all_of(key_, [&](const std::string& name) {
           const JsonValue* value = find_member(row, name);
           return value != nullptr && !value->is_null() && !is_unavailable(*value);
         });
}

bool ChangeEvents::changes_key(const JsonValue& before, const JsonValue& after) const {
  return std::ranges::any_of(key_, [&](const std::string& name) {
    const JsonValue* now = find_member(after, name);
    return now == nullptr || !now->parts.empty() || now->text != find_member(before, name)->text;
  });
}

bool ChangeEvents::may_be_filler(const JsonValue& value) const {
  const auto found = schema_.defaults.find(value.key);
  return is_zero_value(value) || (found != schema_.defaults.end() && found->second == value.text);
}

/// Unless the log has whole rows, `before` has the table's own key and fillers. So a source with another key
/// checks the row that it finds: by the message's key, or without one by the values that cannot be fillers.
bool ChangeEvents::delete_old_row(const JsonValue& before, std::string_view message_key,
                                  std::optional<std::string_view> change, RowTarget& rows) {
  const JsonValue message = parse_key(message_key);
  const JsonValue& own = columns_of_key(message);
  const auto is_own = [&](const std::string& name) { return find_member(own, name) != nullptr; };
  Claims claims{.needs_row = std::ranges::any_of(key_, [&](const std::string& name) {
                  return !is_own(name) && may_be_filler(*find_member(before, name));
                })};
  const bool is_doubtful = own.parts.empty() ? claims.needs_row : !is_covered_by(own);
  for (std::size_t i = 0; is_doubtful && i < before.parts.size(); ++i) {
    const JsonValue& value = before.parts[i];
    const auto is_it = [&](const std::string& name) { return find_member(before, name) == &value; };
    const bool tells =
        own.parts.empty() ? !may_be_filler(value) && !is_unavailable(value) : is_own(value.key);
    if (tells && std::ranges::none_of(key_, is_it)) claims.values.push_back(&value);
  }
  // The source's key has the table's and more, so a filler in it finds either the right row or none.
  if (claims.needs_row && claims.values.empty() && !own.parts.empty()) {
    const auto is_bare = [&](const JsonValue& value) { return is_own(value.key) || may_be_filler(value); };
    if (std::ranges::all_of(before.parts, is_bare)) return false;
  }
  delete_key(before, schema_.type, change, rows, claims);
  return true;
}

bool ChangeEvents::is_covered_by(const JsonValue& own) const {
  return std::ranges::all_of(key_,
                             [&](const std::string& name) { return find_member(own, name) != nullptr; });
}

JsonValue ChangeEvents::parse_key(std::string_view message_key) {
  JsonValue key;
  if (message_key.starts_with('{')) json_.walk(message_key, key);
  return key;
}

/// The other columns of a delete may hold fillers, which need not fit their types.
void ChangeEvents::delete_key(const JsonValue& row, const ConnectType& type,
                              std::optional<std::string_view> change, RowTarget& rows,
                              const Claims& claims) const {
  ValueTarget& target = rows.begin_row(true);
  for (const std::string& name : key_) {
    const JsonValue& value = *find_member(row, name);
    type.field(value.key).show(value, target.field(value.key));
  }
  for (const JsonValue* value : claims.values) {
    type.field(value->key).show(*value, target.field(value->key));
    rows.claim_value(value->key, claims.needs_row);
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
  delete_key(row, has_schema ? ConnectType(key["schema"]) : schema_.type, change, rows, {});
  return true;
}

}  // namespace deltaic::connectors
