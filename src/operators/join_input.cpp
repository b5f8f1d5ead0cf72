#include "operators/join_input.hpp"

#include "zset/integer_encoding.hpp"

namespace deltaic::operators {
namespace {

constexpr std::array<char, 1 + kDecodePadding> kEncodedFalse{tag::kZero};
constexpr std::array<char, 1 + kDecodePadding> kEncodedTrue{tag::kZero + 1};

}  // namespace

std::array<Revision, 2> advance_both(Step& step, const IndexedInput& left, const IndexedInput& right,
                                     std::optional<std::size_t> look_up) {
  std::array rows{left.advance(step), right.advance(step)};
  if (look_up) {
    rows.at(*look_up) = {rows.at(*look_up).after(), {}};
    step.indexes[(*look_up == 0 ? right : left).slot] = {};
  }
  return rows;
}

LoneRows::LoneRows(const plan::Plan& plan, plan::JoinKind kind, ColumnId mark, const Layout& other)
    : kind_(kind), companion_(kind == plan::JoinKind::kMark ? Layout::plain(plan, {mark}) : other) {}

void LoneRows::emit(Emitter& out, std::string_view row, Weight weight, bool matched) const {
  if (kind_ == plan::JoinKind::kMark) {
    out.emit(weight, row.data(), matched ? kEncodedTrue.data() : kEncodedFalse.data());
  } else if (matched == (kind_ == plan::JoinKind::kSemi)) {
    out.emit(weight, row.data(), companion_.nulls());
  }
}

}  // namespace deltaic::operators
