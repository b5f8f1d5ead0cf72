#include "wire/sessions/cursor.hpp"

namespace deltaic::wire {
namespace {

/// A parameter's value can give a column another type than its place suggested.
bool can_be_sent_as(const duckdb::LogicalType& own, const WireType& promised) {
  using enum duckdb::LogicalTypeId;
  const WireType natural = WireType::of(own);
  if (natural.oid() == promised.oid() || own.id() == SQLNULL) return true;
  if (promised.is_array || promised.scalar->category != 'N' || !own.IsNumeric()) return false;
  return promised.scalar->held_as == DOUBLE || (own.IsIntegral() && promised.scalar->held_as != FLOAT);
}

/// A column that is named after an expression with a parameter may show that in more than one way.
bool is_same_name(const std::string& own, const std::string& promised) {
  return own == promised || (own + promised).find('$') != std::string::npos;
}

}  // namespace

Fields fields_of(const std::vector<std::string>& names, const Types& types) {
  Fields fields;
  for (std::size_t i = 0; i < names.size(); ++i) fields.push_back({names[i], WireType::of(types[i])});
  return fields;
}

void Cursor::keep_promise(const Fields& promised) {
  if (!std::ranges::equal(rows_->types, promised, can_be_sent_as, {}, &Field::type) ||
      !std::ranges::equal(rows_->names, promised, is_same_name, {}, &Field::name))
    throw Refusal(state::kNotSupported, std::string(kStalePlan));
  fields_ = promised;
}

std::uint64_t Cursor::take(duckdb::ClientContext& context, std::uint64_t most, const Formats& formats,
                           const Write& write) try {
  formats.expect(fields_.size());
  if (formats != formats_) columns_.clear();
  formats_ = formats;
  std::uint64_t taken = 0;
  for (; taken < most; ++taken) {
    while (chunk_ == nullptr || next_row_ == chunk_->size()) {
      columns_.clear();
      next_row_ = 0;
      chunk_ = nullptr;
      chunk_ = rows_->next();
      if (chunk_ == nullptr) return taken;
    }
    for (std::size_t i = columns_.size(); i < fields_.size(); ++i)
      columns_.emplace_back(context, chunk_->data[i], chunk_->size(), fields_[i].type, formats.is_binary(i));
    write(columns_, next_row_++);
  }
  return taken;
} catch (const duckdb::Exception&) {
  sql::rethrow_current();
}

}  // namespace deltaic::wire
