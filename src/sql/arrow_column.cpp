// The nested and encoded layouts, as https://arrow.apache.org/docs/format/Columnar.html gives them.
#include "sql/arrow_column.hpp"

#include <span>

#include <duckdb/common/arrow/schema_metadata.hpp>
#include <duckdb/common/vector/array_vector.hpp>
#include <duckdb/common/vector/list_vector.hpp>
#include <duckdb/common/vector/map_vector.hpp>
#include <duckdb/common/vector/struct_vector.hpp>

#include "deltaic/error.hpp"

namespace deltaic::sql {
namespace {

using duckdb::FlatVector;
using duckdb::LogicalType;

bool has_arrow_nulls(const ArrowArray& array) {
  return array.null_count != 0 && array.n_buffers > 0 && array.buffers[0] != nullptr;
}

/// `place` gives the row of another array for each of `rows` that is not NULL.
template <class Place>
ArrowPlaces map_places(const ArrowPlaces& rows, Place place) {
  std::vector<std::int64_t> mapped(rows.size);
  for (std::size_t i = 0; i < rows.size; ++i)
    mapped[i] = rows[i] == ArrowPlaces::kNull ? ArrowPlaces::kNull : place(rows[i]);
  return ArrowPlaces::of(std::move(mapped));
}

ArrowPlaces without_arrow_nulls(const ArrowArray& array, const ArrowPlaces& rows) {
  const auto* bits = static_cast<const std::uint8_t*>(array.buffers[0]);
  return map_places(rows, [&](std::int64_t row) {
    const std::int64_t bit = array.offset + row;
    return (bits[bit / 8] >> (bit % 8) & 1) != 0 ? row : ArrowPlaces::kNull;
  });
}

class ArrowParent : public ArrowColumn {
 protected:
  using ArrowColumn::ArrowColumn;

  const LogicalType& add_child(duckdb::ClientContext& context, ArrowSchema& schema, const std::string& step) {
    return children_.emplace_back(make_arrow_column(context, schema, path_ + step))->type();
  }

  duckdb::child_list_t<LogicalType> add_fields(duckdb::ClientContext& context, ArrowSchema& schema) {
    duckdb::child_list_t<LogicalType> fields;
    duckdb::identifier_set_t seen;
    for (ArrowSchema* field : std::span(schema.children, schema.n_children)) {
      const std::string name = field->name != nullptr ? field->name : "";
      if (!name.empty() && !seen.emplace(name).second)
        refuse("has two fields named \"" + name + "\"; rename one");
      fields.emplace_back(name, add_child(context, *field, "." + name));
    }
    return fields;
  }

  /// From an array whose integers have this format.
  static std::int64_t integer(char format, const ArrowArray& array, std::size_t buffer, std::int64_t row) {
    switch (format) {
      case 'c':
        return element<std::int8_t>(array, buffer, row);
      case 'C':
        return element<std::uint8_t>(array, buffer, row);
      case 's':
        return element<std::int16_t>(array, buffer, row);
      case 'S':
        return element<std::uint16_t>(array, buffer, row);
      case 'i':
        return element<std::int32_t>(array, buffer, row);
      case 'I':
        return element<std::uint32_t>(array, buffer, row);
      default:
        return element<std::int64_t>(array, buffer, row);
    }
  }

  std::vector<std::unique_ptr<ArrowColumn>> children_;
};

class ArrowStruct final : public ArrowParent {
 public:
  ArrowStruct(duckdb::ClientContext& context, ArrowSchema& schema, const std::string& path)
      : ArrowParent(path) {
    type_ = LogicalType::STRUCT(add_fields(context, schema));
  }

 private:
  void fill(const ArrowBatch& batch, ArrowArray& array, const ArrowPlaces& rows,
            duckdb::Vector& out) override {
    const ArrowPlaces places = places_in_fields(array, rows);
    for (std::size_t i = 0; i < children_.size(); ++i)
      children_[i]->read(batch, *array.children[i], places, duckdb::StructVector::GetEntries(out)[i]);
  }
};

/// Lists with offsets, with offsets and sizes, or of one size; and maps.
class ArrowList final : public ArrowParent {
 public:
  ArrowList(duckdb::ClientContext& context, ArrowSchema& schema, const std::string& path)
      : ArrowParent(path), format_(schema.format) {
    const LogicalType& child = add_child(context, *schema.children[0], "[]");
    if (format_.starts_with("+w:")) fixed_size_ = std::stoll(format_.substr(3));
    if (format_ == "+m") {
      type_ = LogicalType::MAP(duckdb::StructType::GetChildType(child, 0),
                               duckdb::StructType::GetChildType(child, 1));
    } else if (fixed_size_ > 0 && std::cmp_less_equal(*fixed_size_, duckdb::ArrayType::MAX_ARRAY_SIZE)) {
      type_ = LogicalType::ARRAY(child, *fixed_size_);
    } else {
      type_ = LogicalType::LIST(child);
    }
  }

 private:
  /// Where its elements start, and how many there are.
  std::pair<std::int64_t, std::int64_t> extent(const ArrowArray& array, std::int64_t row) const {
    if (fixed_size_) return {(array.offset + row) * *fixed_size_, *fixed_size_};
    const char width = format_.back() == 'L' ? 'l' : 'i';
    const std::int64_t start = integer(width, array, 1, row);
    return {start,
            format_[1] == 'v' ? integer(width, array, 2, row) : integer(width, array, 1, row + 1) - start};
  }

  void fill(const ArrowBatch& batch, ArrowArray& array, const ArrowPlaces& rows,
            duckdb::Vector& out) override {
    const bool is_array = type_.id() == duckdb::LogicalTypeId::ARRAY;
    ArrowArray& child = *array.children[0];
    ArrowPlaces elements;
    for (std::size_t i = 0; i < rows.size; ++i) {
      const bool is_null = rows[i] == ArrowPlaces::kNull;
      const auto [start, size] =
          is_null ? std::pair(ArrowPlaces::kNull, is_array ? *fixed_size_ : 0) : extent(array, rows[i]);
      if (!is_null && (start < 0 || size < 0 || size > child.length - start))
        refuse("has a list that lies outside its array");
      if (!is_array)
        FlatVector::GetDataMutable<duckdb::list_entry_t>(out)[i] = {elements.size, std::size_t(size)};
      if (size > 0) extend(elements, start, size);
    }
    if (is_array)
      return children_[0]->read(batch, child, elements, duckdb::ArrayVector::GetChildMutable(out));
    duckdb::ListVector::Reserve(out, elements.size);
    duckdb::ListVector::SetListSize(out, elements.size);
    children_[0]->read(batch, child, elements, duckdb::ListVector::GetChildMutable(out));
    if (format_ == "+m" &&
        duckdb::MapVector::CheckMapValidity(out, rows.size) != duckdb::MapInvalidReason::VALID)
      refuse("has a map with a NULL key, or with one key twice; pass it as a list of structs");
  }

  /// Mostly each list follows the last, and their elements need not be listed.
  static void extend(ArrowPlaces& places, std::int64_t start, std::int64_t size) {
    if (places.size == 0) places.first = start;
    const bool is_null = start == ArrowPlaces::kNull;
    if (is_null || !places.listed.empty() || start != places[places.size]) {
      for (auto i = std::ssize(places.listed); std::cmp_less(i, places.size); ++i)
        places.listed.push_back(places.first + i);
      for (std::int64_t i = 0; i < size; ++i) places.listed.push_back(is_null ? start : start + i);
    }
    places.size += size;
  }

  std::string format_;
  std::optional<std::int64_t> fixed_size_;
};

/// Sparse or dense. A row is NULL if its member is.
class ArrowUnion final : public ArrowParent {
 public:
  ArrowUnion(duckdb::ClientContext& context, ArrowSchema& schema, const std::string& path)
      : ArrowParent(path), is_dense_(schema.format[2] == 'd') {
    for (const std::string& code : duckdb::StringUtil::Split(std::string(schema.format).substr(4), ','))
      codes_.push_back(std::stoi(code));
    if (codes_.empty() || std::ssize(codes_) != schema.n_children) refuse("is a union without members");
    type_ = LogicalType::UNION(add_fields(context, schema));
  }

 private:
  void fill(const ArrowBatch& batch, ArrowArray& array, const ArrowPlaces& rows,
            duckdb::Vector& out) override {
    const std::size_t codes = array.n_buffers - (is_dense_ ? 2 : 1);
    const auto member_of = [&](std::int64_t row) -> std::size_t {
      const auto found = std::ranges::find(codes_, element<std::int8_t>(array, codes, row));
      if (found == codes_.end()) refuse("has a type code that its union lacks");
      return found - codes_.begin();
    };
    auto& parts = duckdb::StructVector::GetEntries(out);
    for (std::size_t member = 0; member < children_.size(); ++member) {
      const ArrowPlaces places = map_places(rows, [&](std::int64_t row) -> std::int64_t {
        if (member_of(row) != member) return ArrowPlaces::kNull;
        return is_dense_ ? element<std::int32_t>(array, codes + 1, row) : array.offset + row;
      });
      children_[member]->read(batch, *array.children[member], places, parts[member + 1]);
    }
    for (std::size_t i = 0; i < rows.size; ++i) {
      const std::size_t member = rows[i] == ArrowPlaces::kNull ? 0 : member_of(rows[i]);
      FlatVector::GetDataMutable<duckdb::union_tag_t>(parts[0])[i] = static_cast<duckdb::union_tag_t>(member);
      if (FlatVector::IsNull(parts[member + 1], i)) FlatVector::SetNull(out, i, true);
    }
  }

  bool is_dense_;
  std::vector<int> codes_;
};

class ArrowDictionary final : public ArrowParent {
 public:
  ArrowDictionary(duckdb::ClientContext& context, ArrowSchema& schema, const std::string& path)
      : ArrowParent(path), index_format_(schema.format[0]) {
    type_ = add_child(context, *schema.dictionary, "");
  }

 private:
  void fill(const ArrowBatch& batch, ArrowArray& array, const ArrowPlaces& rows,
            duckdb::Vector& out) override {
    const ArrowPlaces values = map_places(rows, [&](std::int64_t row) {
      const std::int64_t index = integer(index_format_, array, 1, row);
      if (index < 0) refuse("has a negative index into its dictionary");
      return index;
    });
    children_[0]->read(batch, *array.dictionary, values, out);
  }

  char index_format_;
};

class ArrowRuns final : public ArrowParent {
 public:
  ArrowRuns(duckdb::ClientContext& context, ArrowSchema& schema, const std::string& path)
      : ArrowParent(path), end_format_(schema.children[0]->format[0]) {
    type_ = add_child(context, *schema.children[1], "");
  }

 private:
  void fill(const ArrowBatch& batch, ArrowArray& array, const ArrowPlaces& rows,
            duckdb::Vector& out) override {
    const ArrowArray& ends = *array.children[0];
    const ArrowPlaces values = map_places(rows, [&](std::int64_t row) {
      std::int64_t low = 0;
      for (std::int64_t high = ends.length; low < high;) {
        const std::int64_t middle = (low + high) / 2;
        integer(end_format_, ends, 1, middle) <= array.offset + row ? low = middle + 1 : high = middle;
      }
      return low;
    });
    children_[0]->read(batch, *array.children[1], values, out);
  }

  char end_format_;
};

}  // namespace

void ArrowColumn::read(const ArrowBatch& batch, ArrowArray& array, const ArrowPlaces& rows,
                       duckdb::Vector& out) {
  const auto is_inside = [&](std::int64_t row) { return row >= ArrowPlaces::kNull && row < array.length; };
  if (rows.size == 0) return FlatVector::SetSize(out, 0);
  if (!(rows.listed.empty() ? is_inside(rows[rows.size - 1]) : std::ranges::all_of(rows.listed, is_inside)))
    refuse("refers to a value past the end of its array");
  // The first buffer of a union is no bitmap, but a union counts no NULLs.
  const bool has_nulls = type_.id() != duckdb::LogicalTypeId::SQLNULL && has_arrow_nulls(array) &&
                         dynamic_cast<const ArrowUnion*>(this) == nullptr;
  const ArrowPlaces masked = has_nulls ? without_arrow_nulls(array, rows) : ArrowPlaces{};
  const ArrowPlaces& places = has_nulls ? masked : rows;
  for (std::size_t i = 0; i < places.listed.size(); ++i) {
    if (places.listed[i] == ArrowPlaces::kNull) FlatVector::ValidityMutable(out).SetInvalid(i);
  }
  FlatVector::SetSize(out, rows.size);
  fill(batch, array, places, out);
  FlatVector::SetSize(out, rows.size);
}

void ArrowColumn::refuse(const std::string& why) const {
  throw InputError("cannot read the rows: " + path_ + " " + why);
}

ArrowPlaces places_in_fields(const ArrowArray& array, const ArrowPlaces& rows) {
  const auto shifted = [&](std::int64_t row) { return array.offset + row; };
  if (has_arrow_nulls(array)) return map_places(without_arrow_nulls(array, rows), shifted);
  return rows.listed.empty() ? ArrowPlaces{shifted(rows.first), rows.size} : map_places(rows, shifted);
}

std::unique_ptr<ArrowColumn> make_arrow_column(duckdb::ClientContext& context, ArrowSchema& schema,
                                               const std::string& path) {
  const std::string format = schema.format;
  if (schema.dictionary != nullptr) return std::make_unique<ArrowDictionary>(context, schema, path);
  duckdb::ArrowSchemaMetadata metadata(schema.metadata);
  if (!format.starts_with('+') ||
      (metadata.HasExtension() &&
       duckdb::DBConfig::GetConfig(context).HasArrowExtension(metadata.GetExtensionInfo(format))))
    return make_arrow_leaf(context, schema, path);
  if (format == "+s") return std::make_unique<ArrowStruct>(context, schema, path);
  if (format == "+r") return std::make_unique<ArrowRuns>(context, schema, path);
  if (format.starts_with("+u")) return std::make_unique<ArrowUnion>(context, schema, path);
  if (format.starts_with("+w:") || format == "+m" || format.ends_with('l') || format.ends_with('L'))
    return std::make_unique<ArrowList>(context, schema, path);
  throw InputError("cannot read the rows: " + path + " has the unknown Arrow format " + format);
}

}  // namespace deltaic::sql
