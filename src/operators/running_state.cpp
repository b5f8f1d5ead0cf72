#include "operators/running_state.hpp"

namespace deltaic::operators {
namespace {

using plan::Method;

plan::Columns kept_by(const plan::Node& node) {
  plan::Columns kept = plan::only(node.columns, node.inputs[0]->columns);
  for (const plan::Call& call : node.as<plan::RunningWindow>()->calls) {
    kept = plan::united(std::move(kept), call.arguments);
    if (call.filter) kept.push_back(*call.filter);
  }
  return kept;
}

plan::Order order_of_rows(const plan::Node& node) {
  const auto& window = *node.as<plan::RunningWindow>();
  plan::Order order = plan::followed_by(window.order, window.ties);
  if (window.is_reversed) {
    for (const plan::ColumnId column : kept_by(node)) order.push_back(plan::SortKey{column}.reversed());
  }
  return order;
}

Layout layout_of(const plan::Plan& plan, const plan::Node& node) {
  const auto& window = *node.as<plan::RunningWindow>();
  plan::Order order = order_of_rows(node);
  for (const plan::Call& call : window.calls) {
    if (call.method == Method::kExtreme) order.insert(order.end(), call.order.begin(), call.order.end());
  }
  return {plan, node.inputs[0]->columns, window.partition, order, kept_by(node)};
}

plan::Columns results_of(const plan::Node& node) {
  plan::Columns results;
  for (const plan::Call& call : node.as<plan::RunningWindow>()->calls) results.push_back(call.result);
  return results;
}

void save_text(std::string& out, const std::string& text) {
  append_integer(out, static_cast<Int128>(text.size()));
  out += text;
}

void load_text(const char*& in, std::string& text) {
  const auto size = static_cast<std::size_t>(decode_integer(in));
  text.assign(in, size);
  in += size;
}

}  // namespace

RunningCalls::RunningCalls(const plan::Plan& plan, const plan::Node& node)
    : layout_(layout_of(plan, node)),
      results_(Layout::plain(plan, results_of(node))),
      peer_parts_(layout_.key_parts() + node.as<plan::RunningWindow>()->order.size()) {
  std::size_t next_order = layout_.key_parts() + order_of_rows(node).size();
  for (const plan::Call& planned : node.as<plan::RunningWindow>()->calls) {
    Call& call = calls_.emplace_back(Call{planned.method, planned.takes_peers});
    for (const plan::ColumnId argument : planned.arguments)
      call.arguments.push_back(layout_.part_of(argument));
    if (planned.filter) call.filter = layout_.part_of(*planned.filter);
    if (call.method == Method::kLinear)
      call.accumulator.emplace(plan, planned, node.inputs[0]->columns, width_);
    if (call.method == Method::kFold) {
      call.fold = planned.callback ? sql::callback_fold(*planned.callback, plan.type(planned.arguments[0]),
                                                        plan.type(planned.result))
                                   : sql::built_in_fold(planned.name);
    }
    calls_back_ |= planned.callback.has_value();
    call.order_begin = next_order;
    if (call.method == Method::kExtreme) next_order += planned.order.size();
    call.order_end = next_order;
    const bool by_peers =
        call.takes_peers || call.method == Method::kRank || call.method == Method::kDenseRank;
    (by_peers ? looks_at_peers_ : counts_copies_) = true;
    counts_rows_ |= call.method == Method::kRank || call.method == Method::kRowNumber;
    counts_ties_ |= call.method == Method::kDenseRank;
  }
}

void RunningState::clear() {
  sums_.clear(0);
  for (sql::FoldState& held : held_) held = {};
  dense_rank_ = 0;
}

void RunningState::open_peers() {
  rank_ = sums_.rows(0) + 1;
  if (calls_.counts_ties_) ++dense_rank_;
}

void RunningState::step(Parts row, Weight copies) {
  if (calls_.counts_rows_) sums_.rows(0) += copies;
  add(row, copies, false);
}

void RunningState::add(Parts row, Weight copies, bool as_peer) {
  for (std::size_t i = 0; i < held_.size(); ++i) {
    const RunningCalls::Call& call = calls_.calls_[i];
    if (call.takes_peers != as_peer ||
        (call.filter && static_cast<std::uint8_t>(*row[*call.filter]) != tag::kZero + 1))
      continue;
    std::array<const char*, 3> found{};
    for (std::size_t a = 0; a < call.arguments.size(); ++a) found.at(a) = row[call.arguments[a]];
    const auto arguments = std::span(found).first(call.arguments.size());
    if (call.accumulator) {
      call.accumulator->add(arguments, copies, sums_, 0);
    } else if (call.fold) {
      for (Weight copy = 0; copy < copies; ++copy) call.fold(held_[i], arguments);
    } else if (!call.arguments.empty()) {
      sql::FoldState& held = held_[i];
      const std::string_view order(row[call.order_begin], row[call.order_end]);
      if (!held.value.empty() && call.method != Method::kLast && order >= held.memory) continue;
      held.memory = order;
      held.value.assign(row[call.arguments[0]], row[call.arguments[0] + 1]);
    }
  }
}

void RunningState::write_results(std::string& out) {
  for (std::size_t i = 0; i < held_.size(); ++i) {
    const RunningCalls::Call& call = calls_.calls_[i];
    if (call.accumulator) {
      call.accumulator->finish(sums_, 0, out);
    } else if (call.method == Method::kRowNumber) {
      append_integer(out, sums_.rows(0));
    } else if (call.method == Method::kRank || call.method == Method::kDenseRank) {
      append_integer(out, call.method == Method::kRank ? rank_ : dense_rank_);
    } else if (held_[i].value.empty()) {
      out.push_back(static_cast<char>(tag::kNull));
    } else {
      out += held_[i].value;
    }
  }
}

void RunningState::save(std::string& out) {
  sums_.write(0, out);
  append_integer(out, dense_rank_);
  for (const sql::FoldState& held : held_) {
    save_text(out, held.memory);
    save_text(out, held.value);
  }
}

void RunningState::load(const char* in) {
  sums_.clear(0);
  sums_.add_stored(0, in, 1);
  dense_rank_ = decode_integer(in);
  for (sql::FoldState& held : held_) {
    load_text(in, held.memory);
    load_text(in, held.value);
  }
}

}  // namespace deltaic::operators
