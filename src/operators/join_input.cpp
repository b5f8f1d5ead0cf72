#include "operators/join_input.hpp"

#include "zset/integer_encoding.hpp"

namespace deltaic::operators {
namespace {

constexpr std::array<char, 1 + kDecodePadding> kEncodedFalse{tag::kZero};
constexpr std::array<char, 1 + kDecodePadding> kEncodedTrue{tag::kZero + 1};

}  // namespace

Revision IndexedInput::advance(Step& step) const {
  if (const auto done = step.shared_revisions.find(slot); done != step.shared_revisions.end())
    return done->second;
  Revision revision = step.revise(slot, collect(step, *source, layout));
  if (is_shared) step.shared_revisions.emplace(slot, revision);
  return revision;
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
