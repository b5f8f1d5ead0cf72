// Each target takes any bytes. A crash, a sanitizer's report or an exception that leaves it is a finding.
#pragma once

#include <cstdint>
#include <string_view>

#include "database/connection.hpp"

namespace deltaic::fuzz {

void read_text(std::string_view bytes);
void read_avro(std::string_view bytes);
void read_wire(std::string_view bytes);
void parse_statements(std::string_view bytes);
void read_records(std::string_view bytes);
void read_columns(std::string_view changes);
void round_trip_rows(std::string_view bytes);
void round_trip_runs(std::string_view bytes);

/// One for the whole run, of a store that is never written.
database::Connection& connection();

/// Takes choices from the front of the input, and zeros once that is used up.
class Choices {
 public:
  explicit Choices(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }
  std::string_view bytes(std::size_t most) {
    const std::string_view taken = rest_.substr(0, most);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  template <class T>
  T any() {
    T value{};
    bytes(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }
  std::size_t below(std::size_t count) { return any<std::uint8_t>() % count; }

 private:
  std::string_view rest_;
};

}  // namespace deltaic::fuzz
