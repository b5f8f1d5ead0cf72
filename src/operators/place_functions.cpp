#include "operators/place_functions.hpp"

#include <duckdb/planner/expression/list.hpp>
#include "zset/scalar_encoding.hpp"

namespace deltaic::operators {
namespace {

using duckdb::ExpressionType;

/// The first tiles take one row more, if the rows do not divide evenly.
std::int64_t tile_of(std::int64_t place, std::int64_t rows, std::int64_t tiles) {
  const std::int64_t size = rows / tiles;
  const std::int64_t larger = rows % tiles;
  const std::int64_t in_larger = larger * (size + 1);
  return 1 + (place < in_larger ? place / (size + 1) : larger + (place - in_larger) / size);
}

template <class T>
void append_value(std::string& out, T value) {
  std::array<char, 2 * kMaxIntegerBytes> bytes;
  out.append(bytes.data(), encode_scalar(bytes.data(), value, false));
}

}  // namespace

std::optional<PlaceFunctions> PlaceFunctions::of(const plan::FrameWindow& window) {
  PlaceFunctions all;
  for (const plan::Expr& expression : window.functions) {
    const auto& call = expression->Cast<duckdb::BoundWindowExpression>();
    Function& function = all.functions_.emplace_back(Function{call.GetExpressionType()});
    if (!call.ArgOrders().empty()) return std::nullopt;
    if (function.type == ExpressionType::WINDOW_PERCENT_RANK ||
        function.type == ExpressionType::WINDOW_CUME_DIST)
      continue;
    if (function.type != ExpressionType::WINDOW_NTILE ||
        call.GetChildren()[0]->GetExpressionClass() != duckdb::ExpressionClass::BOUND_CONSTANT)
      return std::nullopt;
    const duckdb::Value& tiles = call.GetChildren()[0]->Cast<duckdb::BoundConstantExpression>().GetValue();
    function.tiles = tiles.IsNull() ? 0 : tiles.GetValue<std::int64_t>();
    if (function.tiles < 1) return std::nullopt;
  }
  return all;
}

void PlaceFunctions::evaluate(std::span<const Entry> rows, const Layout& layout, std::size_t peer_parts,
                              Sorter& results) const {
  std::int64_t count = 0;
  for (const Entry& row : rows) count += row.weight;
  std::string bytes;
  for (std::int64_t place = 0; !rows.empty();) {
    const std::string_view tie = layout.prefix(rows[0].bytes, peer_parts);
    const std::int64_t first = place;
    std::int64_t end = first;
    for (std::size_t i = 0; i < rows.size() && rows[i].bytes.starts_with(tie); ++i) end += rows[i].weight;
    for (; place < end; rows = rows.subspan(1)) {
      for (Weight copy = 0; copy < rows[0].weight; ++copy, ++place) {
        bytes = rows[0].bytes;
        for (const auto& [type, tiles] : functions_) {
          if (type == ExpressionType::WINDOW_NTILE) {
            append_value(bytes, tile_of(place, count, tiles));
          } else if (type == ExpressionType::WINDOW_CUME_DIST) {
            append_value(bytes, static_cast<double>(end) / static_cast<double>(count));
          } else {
            append_value(bytes, static_cast<double>(first) /
                                    static_cast<double>(std::max<std::int64_t>(1, count - 1)));
          }
        }
        results.add(0, {rows[0].hash, bytes, 1});
      }
    }
  }
}

}  // namespace deltaic::operators
