// What all writers share, and those of the nested types.
#include "connectors/formats/column_writer.hpp"

#include <duckdb/common/vector/list_vector.hpp>
#include <duckdb/common/vector/struct_vector.hpp>

#include "connectors/formats/key_names.hpp"
#include "connectors/formats/scalar_writers.hpp"
#include "connectors/formats/written_number.hpp"

namespace deltaic::connectors {
namespace {

class StructWriter final : public ColumnWriter {
 public:
  StructWriter(const std::string& path, const duckdb::LogicalType& type, const ColumnRules& rules)
      : ColumnWriter(path, type, rules),
        fields_(path + ".",
                rules.is_declared || rules.settings.new_columns == SourceSettings::NewColumns::kIgnore,
                rules.spellings) {
    for (const auto& [name, child] : duckdb::StructType::GetChildTypes(type))
      fields_.add(name.GetIdentifierName(), child, rules);
  }

  void bind(duckdb::Vector& vector) override {
    ColumnWriter::bind(vector);
    fields_.bind(duckdb::StructVector::GetEntries(vector));
  }
  void seal() override { fields_.seal(); }
  void add_sightings(Sightings& sightings) const override { fields_.add_sightings(sightings); }
  Holds holds() const override { return Holds::kFields; }

  void begin_object() override { fields_.begin(row_); }
  ValueTarget& field(std::string_view key) override { return fields_.field(key); }
  void end_object() override { fields_.end(); }

 private:
  FieldsWriter fields_;
};

class ListWriter final : public ColumnWriter {
 public:
  ListWriter(const std::string& path, const duckdb::LogicalType& type, const ColumnRules& rules)
      : ColumnWriter(path, type, rules),
        elements_(make_column_writer(path + "[]", duckdb::ListType::GetChildType(type), rules)) {}

  void bind(duckdb::Vector& vector) override {
    ColumnWriter::bind(vector);
    size_ = duckdb::ListVector::GetListSize(vector);
    capacity_ = duckdb::ListVector::GetListCapacity(vector);
    elements_->bind(duckdb::ListVector::GetChildMutable(vector));
  }
  void seal() override {
    duckdb::ListVector::SetListSize(*vector_, size_);
    elements_->seal();
  }

  void add_sightings(Sightings& sightings) const override { elements_->add_sightings(sightings); }

  void begin_list() override { first_ = size_; }
  ValueTarget& element() override {
    if (size_ == capacity_) {
      seal();
      duckdb::ListVector::Reserve(*vector_, 2 * size_ + 1);
      bind(*vector_);
    }
    // If its record is abandoned, the element must still be one that can be read.
    elements_->at(size_).null();
    return elements_->at(size_++);
  }
  void end_list() override { set(duckdb::list_entry_t(first_, size_ - first_)); }

 private:
  std::unique_ptr<ColumnWriter> elements_;
  std::size_t first_ = 0;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace

ColumnWriter::ColumnWriter(std::string path, duckdb::LogicalType type, const ColumnRules& rules)
    : ValueTarget(type.IsJSONType()), path_(std::move(path)), type_(std::move(type)), rules_(rules) {}

void ColumnWriter::bind(duckdb::Vector& vector) {
  vector_ = &vector;
  validity_ = &duckdb::FlatVector::ValidityMutable(vector);
  if (type_.InternalType() != duckdb::PhysicalType::STRUCT &&
      type_.InternalType() != duckdb::PhysicalType::ARRAY)
    data_ = duckdb::FlatVector::GetDataMutableUnsafe(vector);
}

void ColumnWriter::refuse(const Scalar& value) const {
  constexpr std::size_t kLongestShown = 60;
  const auto number = parse_number(trimmed(value.text));
  const std::string text =
      value.text.size() > kLongestShown ? "a long text" : "'" + std::string(value.text) + "'";
  const bool is_amount = !number && type_.IsNumeric() && plain_amount(trimmed(value.text));
  if (is_amount) refuse(text, "DECIMAL or DOUBLE");
  if (number && !number->is_like_a_code && type_.IsIntegral())
    refuse(std::string(value.text), number->is_integer() ? "a wider type" : "DOUBLE");
  refuse(text, type_.IsNested() ? "JSON" : "VARCHAR");
}

void ColumnWriter::refuse(const std::string& what, const std::string& advice) const {
  const std::string type =
      type_.id() == duckdb::LogicalTypeId::SQLNULL ? "only NULL so far" : type_.ToString();
  throw BadRecord(what + " does not fit " + path_ + " (" + type + "); declare it " + advice,
                  BadRecord::Cause::kMisfit);
}

std::unique_ptr<ColumnWriter> make_column_writer(const std::string& path, const duckdb::LogicalType& type,
                                                 const ColumnRules& rules) {
  if (type.id() == duckdb::LogicalTypeId::STRUCT) return std::make_unique<StructWriter>(path, type, rules);
  if (type.id() == duckdb::LogicalTypeId::LIST) return std::make_unique<ListWriter>(path, type, rules);
  return make_scalar_writer(path, type, rules);
}

void FieldsWriter::add(const std::string& name, const duckdb::LogicalType& type, const ColumnRules& rules) {
  by_lower_name_[duckdb::StringUtil::Lower(name)] = fields_.size();
  const bool is_awaited = rules.is_declared && !(prefix_.empty() && rules.settings.declared.empty()) &&
                          spellings_.is_complete && !spellings_.found_columns.contains(prefix_ + name);
  if (is_awaited) missing_.push_back(fields_.size());
  fields_.push_back({name, make_column_writer(prefix_ + name, type, rules), 0, is_awaited});
  names_.push_back(name);
}

void FieldsWriter::bind(duckdb::vector<duckdb::Vector>& vectors) {
  for (std::size_t i = 0; i < fields_.size(); ++i) fields_[i].writer->bind(vectors[i]);
}

void FieldsWriter::seal() {
  for (Field& field : fields_) field.writer->seal();
}

void FieldsWriter::add_sightings(Sightings& sightings) const {
  for (const Field& field : fields_) {
    if (field.is_awaited && field.last_object != 0) sightings.found.insert(prefix_ + field.name);
    if (!field.near_key.empty()) sightings.near_keys[prefix_ + field.name] = prefix_ + field.near_key;
    field.writer->add_sightings(sightings);
  }
}

void FieldsWriter::note_other_key(std::string_view key) {
  constexpr std::size_t kMostCompared = 10'000;
  std::erase_if(missing_, [&](std::size_t number) { return fields_[number].last_object != 0; });
  if (compared_keys_.size() == kMostCompared || compared_keys_.contains(key)) return;
  compared_keys_.emplace(key);
  for (const std::size_t number : missing_) {
    if (are_near_names(fields_[number].name, key)) fields_[number].near_key = key;
  }
}

void FieldsWriter::refuse_twice(const Field& field) const {
  // If the two differ in letter case, inference makes them twins.
  throw BadRecord("it has the key " + prefix_ + field.name + " twice", BadRecord::Cause::kMisfit);
}

void FieldsWriter::begin(std::size_t row) {
  ++objects_;
  row_ = row;
  filled_ = 0;
  expected_ = 0;
}

std::size_t FieldsWriter::find(std::string_view key) {
  if (spellings_.twin_keys.contains(key)) return find_key(names_, key, spellings_).value_or(fields_.size());
  lower_key_.resize(key.size());
  std::ranges::transform(key, lower_key_.begin(), duckdb::StringUtil::CharacterToLower);
  const auto found = by_lower_name_.find(lower_key_);
  return found == by_lower_name_.end() ? fields_.size() : found->second;
}

ValueTarget& FieldsWriter::field(std::string_view key) {
  // For a few bytes, this beats a call of memcmp.
  const auto is_same = [](char a, char b) { return a == b; };
  const bool is_expected =
      expected_ < fields_.size() && std::ranges::equal(fields_[expected_].name, key, is_same);
  const std::size_t number = is_expected ? expected_ : find(key);
  if (number == fields_.size()) {
    if (!missing_.empty()) note_other_key(key);
    if (ignores_other_keys_) return discard_;
    other_key_.path.assign(prefix_).append(key);
    return other_key_;
  }
  Field& field = fields_[number];
  if (std::exchange(field.last_object, objects_) == objects_) refuse_twice(field);
  expected_ = number + 1;
  ++filled_;
  return field.writer->at(row_);
}

void FieldsWriter::end() {
  if (filled_ == fields_.size()) return;
  for (Field& field : fields_) {
    if (field.last_object != objects_) field.writer->at(row_).null();
  }
}

void FieldsWriter::OtherKey::begin_object() {
  throw BadRecord("there is no column for " + path + "; add one, or set new_columns = 'ignore'",
                  BadRecord::Cause::kMisfit);
}

}  // namespace deltaic::connectors
