#include "connectors/formats/json_walker.hpp"

#include <simdjson.h>

#include <bit>

#include "base/varint.hpp"
#include "connectors/contract/block.hpp"
#include "connectors/formats/spelling.hpp"

namespace deltaic::connectors {
namespace {

namespace json = simdjson::ondemand;

static_assert(kBlockPadding >= simdjson::SIMDJSON_PADDING);

[[noreturn, gnu::noinline]] void refuse_json(simdjson::error_code error) {
  if (error == simdjson::UTF8_ERROR) throw BadRecord("it is not valid UTF-8; set encoding");
  if (error == simdjson::UNCLOSED_STRING) throw BadRecord("malformed JSON: a string is not closed");
  if (error == simdjson::UNESCAPED_CHARS)
    throw BadRecord("malformed JSON: a string holds a control character");
  if (error == simdjson::STRING_ERROR) throw BadRecord("malformed JSON: a string holds a wrong escape");
  throw BadRecord("malformed JSON: a value, comma, colon or bracket is missing or out of place");
}

template <class T>
T checked(simdjson::simdjson_result<T> result) {
  if (result.error() != simdjson::SUCCESS) refuse_json(result.error());
  return std::move(result).value_unsafe();
}

/// From after a string's opening quote: its closing one, or else its first escape.
const char* end_of_plain_text(const char* start) {
  constexpr std::uint64_t kOnes = 0x0101010101010101;
  const auto zero_bytes = [](std::uint64_t word) { return (word - kOnes) & ~word & (kOnes << 7); };
  const char* end = start;
  // Eight bytes at a time, which the padding allows. The lowest mark is always true.
  std::uint64_t marks = 0;
  for (; marks == 0; end += sizeof(marks)) {
    const auto word = load<std::uint64_t>(end);
    marks = zero_bytes(word ^ (kOnes * '"')) | zero_bytes(word ^ (kOnes * '\\'));
  }
  return end + std::countr_zero(marks) / 8 - sizeof(marks);
}

/// Shows the target a token that is a short integer, with perhaps spaces after it.
bool walk_integer(std::string_view token, ValueTarget& target) {
  constexpr std::ptrdiff_t kSafeDigits = 18;
  const char* first = token.data() + (token[0] == '-' ? 1 : 0);
  const char* next = first;
  std::uint64_t value = 0;
  // The padding ends this, at the latest.
  for (unsigned digit = 0; (digit = static_cast<unsigned char>(*next - '0')) < 10; ++next)
    value = value * 10 + digit;
  const std::ptrdiff_t digits = next - first;
  if (digits == 0 || digits > kSafeDigits || (*first == '0' && next != token.data() + 1)) return false;
  if (next != token.end() && (next > token.end() || !trimmed({next, token.end()}).empty())) return false;
  const auto magnitude = static_cast<std::int64_t>(value);
  target.integer(token[0] == '-' ? -magnitude : magnitude, {token.data(), next});
  return true;
}

bool is_json_number(std::string_view token) {
  const auto number = parse_number(token);
  if (!number) return parse_not_finite(token).has_value();
  return token[0] != '+' && number->group_mark() == 0 && !number->whole.empty() &&
         (number->whole.size() == 1 || number->whole[0] != '0');
}

}  // namespace

class JsonWalker::Impl {
 public:
  void walk(std::string_view text, ValueTarget& target) {
    if (!trimmed(text).starts_with('{'))
      throw BadRecord("malformed JSON: a record must be an object, in braces");
    document_ = checked(parser_.iterate(text.data(), text.size(), text.size() + kBlockPadding));
    walk_object(checked(document_.get_object()), target, 1);
    if (document_.current_location().error() == simdjson::SUCCESS)
      throw BadRecord("malformed JSON: more follows the object");
  }

 private:
  [[gnu::flatten]] void walk_object(json::object object, ValueTarget& target, int depth) {
    target.begin_object();
    for (auto result : object) {
      // A copy of the field, or its address, would put it in memory, and reading it back would stall.
      if (result.error() != simdjson::SUCCESS) refuse_json(result.error());
      json::field& field = result.value_unsafe();
      const char* key = field.key().raw();
      const char* end = end_of_plain_text(key);
      ValueTarget& child =
          *end == '"' ? target.field({key, end}) : target.field(checked(field.unescaped_key()));
      if (!walk_plain_value(field.value(), child)) walk_value(field.value(), child, depth);
    }
    target.end_object();
  }

  /// Takes the short integers and the strings without escapes, which most values are.
  static bool walk_plain_value(json::value& value, ValueTarget& target) {
    const std::string_view token = value.raw_json_token();
    if (token.empty() || target.takes_json_text()) return false;
    if (token[0] != '"') return walk_integer(token, target);
    const char* end = end_of_plain_text(token.data() + 1);
    if (*end != '"') return false;
    checked(value.get_raw_json_string());
    target.scalar({Scalar::Kind::kString, {token.data() + 1, end}});
    return true;
  }

  [[gnu::noinline]] void walk_value(json::value value, ValueTarget& target, int depth) {
    const std::string_view token = trimmed(value.raw_json_token());
    if (token.empty()) refuse_json(simdjson::TAPE_ERROR);
    if (token == "null") return target.null();
    if (target.takes_json_text()) {
      walk_value(value, discard_, depth);
      const bool has_parts = token[0] == '{' || token[0] == '[';
      const char* end = has_parts ? checked(document_.current_location()) : token.data() + token.size();
      return target.scalar({Scalar::Kind::kString, trimmed({token.data(), end})});
    }
    if (token[0] == '"') {
      target.scalar({Scalar::Kind::kString, checked(value.get_string())});
    } else if (token[0] == '{' || token[0] == '[') {
      if (depth == kDeepestNesting)
        throw BadRecord("it is nested more than " + std::to_string(kDeepestNesting) + " deep");
      token[0] == '{' ? walk_object(checked(value.get_object()), target, depth + 1)
                      : walk_list(checked(value.get_array()), target, depth + 1);
    } else if (token == "true" || token == "false") {
      target.scalar({Scalar::Kind::kBoolean, token});
    } else if (is_json_number(token)) {
      target.scalar({Scalar::Kind::kNumber, token});
    } else {
      refuse_json(simdjson::TAPE_ERROR);
    }
  }

  void walk_list(json::array list, ValueTarget& target, int depth) {
    target.begin_list();
    for (auto result : list) {
      json::value element = checked(result);
      ValueTarget& child = target.element();
      if (!walk_plain_value(element, child)) walk_value(element, child, depth);
    }
    target.end_list();
  }

  json::parser parser_;
  json::document document_;
  Discard discard_;
};

JsonWalker::JsonWalker() : impl_(std::make_unique<Impl>()) {}

JsonWalker::~JsonWalker() = default;

void JsonWalker::walk(std::string_view text, ValueTarget& target) { impl_->walk(text, target); }

}  // namespace deltaic::connectors
