#pragma once

#include <cstdint>
#include <stdexcept>
#include <string_view>

namespace deltaic::connectors {

/// Why one record cannot be taken. The message does not say where it is.
class BadRecord : public std::runtime_error {
 public:
  enum class Cause : std::uint8_t {
    kMalformed,
    /// Other columns or types might take it.
    kMisfit,
    /// Other records might tell how to read it.
    kAmbiguous,
  };

  explicit BadRecord(const std::string& reason, Cause cause = Cause::kMalformed)
      : std::runtime_error(reason), cause_(cause) {}
  Cause cause() const { return cause_; }

 private:
  Cause cause_;
};

/// A value without parts, as valid UTF-8 without quotes or escapes.
struct Scalar {
  enum class Kind : std::uint8_t {
    kBoolean,
    kNumber,
    kString,
    kCell,
    /// A string that a schema calls text, and so is no date or base64.
    kText,
    /// What follows the `=` in the name of a folder.
    kFolder,
  };

  Kind kind;
  std::string_view text;
  /// Of the file of a cell.
  char delimiter = 0;

  /// Where commas divide the fields, or in JSON, a number has a point.
  bool may_have_decimal_comma() const { return kind == Kind::kCell && delimiter != ','; }
  /// Semicolons are the mark of the countries that write 1.234 for a thousand and more.
  bool may_group_with(char separator) const { return separator == ',' || delimiter == ';'; }
};

/// Is told of one value after another, whatever the format: to store them, or to find their type. A record
/// is an object. Any call may throw `BadRecord`, and the next value then starts afresh. This base keeps
/// nothing.
class ValueTarget {
 public:
  virtual ~ValueTarget() = default;

  virtual void null() {}
  virtual void scalar(const Scalar& /*value*/) {}
  /// A short cut for the commonest scalar: a JSON number of at most 18 digits, and nothing else but a minus.
  virtual void integer(std::int64_t /*value*/, std::string_view text) {
    scalar({Scalar::Kind::kNumber, text});
  }

  /// A float or a double that came as such.
  virtual void real(double value);
  /// Where bytes are not wanted, they come as a scalar in base64.
  virtual void bytes(std::string_view value);

  virtual void begin_object() {}
  virtual ValueTarget& field(std::string_view /*key*/) { return *this; }
  virtual void end_object() {}

  virtual void begin_list() {}
  virtual ValueTarget& element() { return *this; }
  virtual void end_list() {}

  /// What matters about a target to values that can be given in two forms.
  enum class Holds : std::uint8_t { kOther, kIntegers, kEncodedText, kFields };
  virtual Holds holds() const { return Holds::kOther; }

  /// If true, a JSON value other than null comes as one scalar, which is its text.
  bool takes_json_text() const { return takes_json_text_; }

 protected:
  explicit ValueTarget(bool takes_json_text = false) : takes_json_text_(takes_json_text) {}

 private:
  bool takes_json_text_;
};

/// For values that nobody wants.
class Discard final : public ValueTarget {
  void real(double /*value*/) override {}
  void bytes(std::string_view /*value*/) override {}
};

}  // namespace deltaic::connectors
