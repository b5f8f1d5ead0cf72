#include <array>
#include <charconv>
#include <cmath>

#include "deltaic/metrics.hpp"
#include "deltaic/text.hpp"
#include "sql/folds.hpp"

namespace deltaic::acc {
namespace {

constexpr std::size_t kLongestKernel = 256;

/// With an exponent, a literal is a DOUBLE.
std::string double_literal(double value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), value, std::chars_format::scientific).ptr};
}

}  // namespace

Metric lag(const std::string& column, std::int64_t n) {
  if (n < 1) throw QueryError("acc.lag: n must be 1 or more, not " + std::to_string(n));
  return {"lag($1, " + std::to_string(n) + ") OVER $2", column};
}

Metric convolution(const std::string& column, const std::vector<double>& kernel) {
  const auto finite = [](double coefficient) { return std::isfinite(coefficient); };
  if (kernel.empty() || kernel.size() > kLongestKernel || !std::ranges::all_of(kernel, finite)) {
    throw QueryError("acc.convolution: the kernel must have 1 to " + std::to_string(kLongestKernel) +
                     " finite numbers");
  }
  std::string sql = double_literal(kernel.back()) + " * coalesce($1, 0)";
  for (std::size_t age = 1; age < kernel.size(); ++age) {
    sql += " + " + double_literal(kernel[kernel.size() - 1 - age]);
    sql += " * lag(coalesce($1, 0), " + std::to_string(age) + ") OVER $2";
  }
  return {sql, column};
}

Metric ema(const std::string& column, double alpha) {
  if (std::isnan(alpha) || alpha <= 0 || alpha > 1)
    throw QueryError("acc.ema: alpha must be above 0 and at most 1");
  return {"deltaic_ema($1, " + double_literal(alpha) + ") OVER $2", column};
}

Metric tema(const std::string& column, double lam) {
  if (!std::isfinite(lam) || lam <= 0) throw QueryError("acc.tema: lam must be above 0");
  return {"deltaic_tema($1, $3, " + double_literal(lam) + ") OVER $2", column};
}

Metric scan(Fold fold) {
  auto sql = "deltaic_scan(" + sql_literal(fold.identity) + ", $1, CAST(NULL AS " + fold.type + ")) OVER $2";
  return {.sql = std::move(sql), .fold = std::make_shared<const Fold>(std::move(fold))};
}

void forget_folds() { sql::forget_callbacks(); }

}  // namespace deltaic::acc
