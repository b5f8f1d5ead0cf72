#include "connectors/formats/key_names.hpp"

#include <algorithm>

#include <duckdb/common/string_util.hpp>

namespace deltaic::connectors {
namespace {

bool equal_in_any_case(std::string_view first, std::string_view second) {
  return duckdb::StringUtil::CIEquals(first.data(), first.size(), second.data(), second.size());
}

bool is_numbered(std::string_view name, std::string_view key) {
  return name.size() > key.size() + 1 && name.starts_with(key) && name[key.size()] == '_' &&
         name.find_first_not_of("0123456789", key.size() + 1) == std::string_view::npos;
}

/// In lower case, without what divides words, and with or without digits.
std::string letters_of(std::string_view name, std::string_view dropped) {
  std::string letters = duckdb::StringUtil::Lower(std::string(name));
  std::erase_if(letters, [&](char c) { return dropped.find(c) != std::string_view::npos; });
  return letters;
}

/// Whether at most `edits` letters added, dropped, changed or swapped make them equal.
bool is_within(std::string_view first, std::string_view second, int edits) {
  const std::size_t same = std::ranges::mismatch(first, second).in1 - first.begin();
  first.remove_prefix(same);
  second.remove_prefix(same);
  if (first.empty() || second.empty()) return first.size() + second.size() <= static_cast<std::size_t>(edits);
  if (edits-- == 0) return false;
  const bool is_swap =
      first.size() > 1 && second.size() > 1 && first[0] == second[1] && first[1] == second[0];
  return is_within(first.substr(1), second, edits) || is_within(first, second.substr(1), edits) ||
         is_within(first.substr(1), second.substr(1), edits) ||
         (is_swap && is_within(first.substr(2), second.substr(2), edits));
}

}  // namespace

std::optional<std::size_t> find_key(std::span<const std::string> names, std::string_view key,
                                    const Spellings& spellings) {
  const auto first = [&](const auto& matches) -> std::optional<std::size_t> {
    const auto found = std::ranges::find_if(names, matches);
    return found == names.end() ? std::nullopt : std::optional<std::size_t>(found - names.begin());
  };
  const auto alike = first([&](const std::string& name) { return equal_in_any_case(name, key); });
  if (!alike || names[*alike] == key || !spellings.twin_keys.contains(key)) return alike;
  const auto numbered = first([&](const std::string& name) { return is_numbered(name, key); });
  return numbered || spellings.twin_keys.contains(names[*alike]) ? numbered : alike;
}

std::string unused_name(std::span<const std::string> names, const std::string& key) {
  std::string name = key;
  const auto is_same = [&](const std::string& other) { return equal_in_any_case(name, other); };
  for (int number = 1; std::ranges::any_of(names, is_same); ++number)
    name = key + "_" + std::to_string(number);
  return name;
}

bool are_near_names(std::string_view first, std::string_view second) {
  const std::string one = letters_of(first, "_- .");
  const std::string other = letters_of(second, "_- .");
  if (one == other) return true;
  // Such as line1 and line2.
  if (letters_of(one, "0123456789") == letters_of(other, "0123456789")) return false;
  const std::size_t size = std::max(one.size(), other.size());
  return is_within(one, other, size < 4 ? 0 : size < 10 ? 1 : 2);
}

}  // namespace deltaic::connectors
