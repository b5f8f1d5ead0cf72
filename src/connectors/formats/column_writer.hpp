// Values into DuckDB's vectors. A value that its column cannot hold exactly is a `BadRecord`.
#pragma once

#include "connectors/contract/settings.hpp"
#include "connectors/formats/value_target.hpp"

namespace deltaic::connectors {

/// How the values of one column are read. What it refers to must outlive its writers.
struct ColumnRules {
  const SourceSettings& settings;
  const Spellings& spellings;
  duckdb::ClientContext& context;
  /// The user chose the type, and so has said that 007 is a number, or that a DOUBLE is near enough.
  bool is_declared = false;
};

/// What records have shown of the listed columns and fields that none had before, by path.
struct Sightings {
  std::set<std::string> found;
  /// A key that has no column, and whose name is near.
  std::map<std::string, std::string> near_keys;
};

class ColumnWriter : public ValueTarget {
 public:
  /// From now on writes to this flat vector.
  virtual void bind(duckdb::Vector& vector);
  /// Sets the sizes of the lists in it.
  virtual void seal() {}
  virtual void add_sightings(Sightings& /*sightings*/) const {}
  /// The next value goes to this row, whatever an abandoned record left there.
  ColumnWriter& at(std::size_t row) {
    row_ = row;
    validity_->SetValid(row);
    return *this;
  }

  void null() override { duckdb::FlatVector::SetNull(*vector_, row_, true); }
  void scalar(const Scalar& value) override { refuse(value); }
  void begin_object() override { refuse("an object"); }
  void begin_list() override { refuse("a list"); }

 protected:
  ColumnWriter(std::string path, duckdb::LogicalType type, const ColumnRules& rules);

  template <class T>
  void set(T value) {
    static_cast<T*>(data_)[row_] = value;
  }
  [[noreturn]] void refuse(const Scalar& value) const;
  [[noreturn]] void refuse(const std::string& what, const std::string& advice = "another type") const;

  const std::string path_;
  const duckdb::LogicalType type_;
  const ColumnRules rules_;
  duckdb::Vector* vector_ = nullptr;
  std::size_t row_ = 0;

 private:
  duckdb::ValidityMask* validity_ = nullptr;
  void* data_ = nullptr;
};

/// A part of `type` that is `SQLNULL` has no type yet, and takes only NULL.
std::unique_ptr<ColumnWriter> make_column_writer(const std::string& path, const duckdb::LogicalType& type,
                                                 const ColumnRules& rules);

/// The fields of a record or a struct. Keys match their names as `find_key` says, and what an object lacks is
/// NULL.
class FieldsWriter final : public ValueTarget {
 public:
  /// `prefix` precedes a key in messages.
  FieldsWriter(std::string prefix, bool ignores_other_keys, const Spellings& spellings)
      : prefix_(std::move(prefix)), spellings_(spellings), ignores_other_keys_(ignores_other_keys) {}

  void add(const std::string& name, const duckdb::LogicalType& type, const ColumnRules& rules);
  void bind(duckdb::vector<duckdb::Vector>& vectors);
  void seal();
  void add_sightings(Sightings& sightings) const;
  /// How many objects it has been shown, and whether a field was in any after so many.
  std::uint64_t objects() const { return objects_; }
  bool has_come_since(std::size_t field, std::uint64_t objects) const {
    return fields_[field].last_object > objects;
  }
  /// The number of a key's field, or else of all the fields.
  std::size_t find(std::string_view key);

  void begin(std::size_t row);
  ValueTarget& field(std::string_view key) override;
  void end();

 private:
  struct Field {
    std::string name;
    std::unique_ptr<ColumnWriter> writer;
    /// The number of the last object that had it.
    std::uint64_t last_object = 0;
    /// It is listed, and no earlier round had it.
    bool is_awaited = false;
    std::string near_key;
  };
  /// Takes only null, which loses nothing.
  struct OtherKey final : ValueTarget {
    void scalar(const Scalar& /*value*/) override { begin_object(); }
    void begin_list() override { begin_object(); }
    void begin_object() override;
    std::string path;
  };
  [[gnu::noinline]] void note_other_key(std::string_view key);
  [[noreturn, gnu::noinline]] void refuse_twice(const Field& field) const;

  std::string prefix_;
  const Spellings& spellings_;
  bool ignores_other_keys_;
  std::vector<Field> fields_;
  std::vector<std::string> names_;
  /// The fields that are awaited and have not come, and the other keys that were compared with them.
  std::vector<std::size_t> missing_;
  std::set<std::string, std::less<>> compared_keys_;
  std::unordered_map<std::string, std::size_t> by_lower_name_;
  std::string lower_key_;
  std::uint64_t objects_ = 0;
  std::size_t row_ = 0;
  std::size_t filled_ = 0;
  /// Keys mostly come in the order of the fields.
  std::size_t expected_ = 0;
  OtherKey other_key_;
  Discard discard_;
};

}  // namespace deltaic::connectors
