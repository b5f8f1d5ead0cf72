#include "connectors/avro/schema_registry.hpp"

#include <thread>

#include "base/varint.hpp"
#include "connectors/contract/block.hpp"
#include "connectors/formats/formatter.hpp"
#include "connectors/formats/json_walker.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::size_t kLongestAnswer = 16 << 20;
constexpr std::size_t kMostReferences = 256;
/// The registry's code for an id that it lacks. A wrong address gives a 404 too.
constexpr std::string_view kNoSuchSchema = "40403";

}  // namespace

SchemaRegistry::SchemaRegistry(const RegistrySettings& settings, Surroundings& surroundings)
    : address_(settings.address.substr(0, settings.address.find_last_not_of('/') + 1)),
      surroundings_(surroundings),
      client_(address_, "") {
  if (!settings.user.empty())
    client_.log_in(resolve_setting("schema_registry.user", settings.user),
                   resolve_setting("schema_registry.password", settings.password));
}

JsonValue SchemaRegistry::ask(const std::string& path, const std::optional<std::string>& body) const {
  for (std::string text;; text.clear()) {
    try {
      const ByteConsumer consume = [&](std::string_view bytes) {
        if (text.append(bytes).size() > kLongestAnswer)
          throw InputError("the answer of " + address_ + " is too long for a schema");
      };
      body ? client_.post(path, "application/vnd.schemaregistry.v1+json", *body, consume)
           : client_.get(path, {}, consume);
      JsonValue answer;
      text.append(kBlockPadding, ' ');
      JsonWalker().walk(std::string_view(text).substr(0, text.size() - kBlockPadding), answer);
      return answer;
    } catch (const BadRecord&) {
      throw InputError(address_ + " does not answer as a schema registry does");
    } catch (const Unreachable& outage) {
      if (!surroundings_.is_following) throw;
      surroundings_.note_outage(outage.what());
      surroundings_.check_stop();
      std::this_thread::sleep_for(std::chrono::milliseconds(250));
    }
  }
}

std::string SchemaRegistry::framing_for(const std::string& subject, const std::string& schema) {
  std::string& framing = framings_[{subject, schema}];
  if (!framing.empty()) return framing;
  std::string body = "{\"schema\":";
  append_json_string(schema, body);
  const JsonValue answer =
      ask("/subjects/" + duckdb::StringUtil::URLEncode(subject) + "/versions", body + '}');
  if (!answer["id"].is_number()) throw InputError(address_ + " does not answer as a schema registry does");
  const auto id = static_cast<std::uint32_t>(std::strtoul(answer["id"].text.c_str(), nullptr, 10));
  framing += '\0';
  for (int shift = 24; shift >= 0; shift -= 8) framing += static_cast<char>(id >> shift);
  return framing;
}

void SchemaRegistry::add_texts(const JsonValue& answer, std::set<std::string>& seen,
                               std::vector<std::string>& texts) const {
  for (const JsonValue& reference : answer["references"].parts) {
    const std::string path = "/subjects/" + duckdb::StringUtil::URLEncode(reference["subject"].text) +
                             "/versions/" + duckdb::StringUtil::URLEncode(reference["version"].text);
    if (seen.size() > kMostReferences)
      throw BadRecord("its schema refers to more than " + std::to_string(kMostReferences) + " others");
    if (seen.insert(path).second) add_texts(ask(path), seen, texts);
  }
  if (!answer["schema"].is_string())
    throw InputError(address_ + " does not answer as a schema registry does");
  texts.push_back(answer["schema"].text);
}

SchemaRegistry::Known SchemaRegistry::fetch(std::uint32_t id) const try {
  const JsonValue answer = ask("/schemas/ids/" + std::to_string(id));
  const std::string& sort = answer["schemaType"].text;
  if (sort == "JSON") return {};
  if (!sort.empty() && sort != "AVRO")
    return {nullptr, "its schema is " + sort + ", and only Avro and JSON are read"};
  std::set<std::string> seen;
  std::vector<std::string> texts;
  add_texts(answer, seen, texts);
  return {std::make_unique<const AvroFormat>(texts)};
} catch (const BadRecord& bad) {
  return {nullptr, bad.what()};
} catch (const HttpRefusal& refusal) {
  if (refusal.reason.find(kNoSuchSchema) == std::string::npos) throw;
  return {nullptr, "its schema has the id " + std::to_string(id) + ", which " + address_ + " does not know"};
}

const SchemaRegistry::Known& SchemaRegistry::schema_of(std::string_view message) const {
  const std::uint32_t id = __builtin_bswap32(load<std::uint32_t>(message.data() + 1));
  {
    const std::shared_lock reading(mutex_);
    if (const auto known = by_id_.find(id); known != by_id_.end()) return known->second;
  }
  const std::unique_lock writing(mutex_);
  if (!by_id_.contains(id)) by_id_.emplace(id, fetch(id));
  return by_id_.at(id);
}

const AvroFormat& SchemaRegistry::format_of(std::string_view message) const {
  const Known& known = schema_of(message);
  if (!known.format) throw BadRecord(known.fault);
  return *known.format;
}

bool SchemaRegistry::reads(std::string_view message) const {
  if (!has_registry_framing(message)) return false;
  const Known& known = schema_of(message);
  return known.format || !known.fault.empty();
}

void SchemaRegistry::walk(std::string_view record, RowTarget& rows) const {
  format_of(record).walk(record.substr(kRegistryFraming), rows);
}

void SchemaRegistry::walk_key(std::string_view key, std::string_view only_column, ValueTarget& row) const {
  format_of(key).walk_key(key.substr(kRegistryFraming), only_column, row);
}

std::string SchemaRegistry::as_text(std::string_view key) const {
  return format_of(key).as_text(key.substr(kRegistryFraming));
}

std::string SchemaRegistry::as_connect_json(std::string_view message) const {
  return format_of(message).as_connect_json(message.substr(kRegistryFraming));
}

}  // namespace deltaic::connectors
