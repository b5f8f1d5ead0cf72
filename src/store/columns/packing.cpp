#include "store/columns/packing.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace deltaic::store {
namespace {

/// A wider offset could span nine bytes, and so gets eight of its own.
constexpr std::size_t kWidestUnaligned = 57;
/// The same for the four bytes of a vector's lane.
constexpr std::size_t kWidestInLane = 25;

/// A line below all values, and how far the farthest is above it.
struct Line {
  std::uint64_t base = 0;
  std::uint64_t slope = 0;
  std::uint64_t reach = 0;
};

Line line_below(std::span<const std::uint64_t> values, std::uint64_t slope) {
  std::int64_t least = 0;
  std::int64_t greatest = 0;
  std::uint64_t expected = values[0];
  for (const std::uint64_t value : values) {
    const auto distance = static_cast<std::int64_t>(value - expected);
    least = std::min(least, distance);
    greatest = std::max(greatest, distance);
    expected += slope;
  }
  const auto below = static_cast<std::uint64_t>(least);
  return {values[0] + below, slope, static_cast<std::uint64_t>(greatest) - below};
}

Line best_line(std::span<const std::uint64_t> values) {
  const Line level = line_below(values, 0);
  const auto rise = static_cast<std::int64_t>(values.back() - values[0]);
  const std::int64_t steps = std::ssize(values) - 1;
  if (steps == 0) return level;
  const std::int64_t rest = rise % steps;
  const std::int64_t slope = rise / steps + 2 * rest / steps;
  if (slope == 0) return level;
  const Line sloped = line_below(values, static_cast<std::uint64_t>(slope));
  return sloped.reach < level.reach / 2 ? sloped : level;
}

std::uint64_t common_factor(std::span<const std::uint64_t> offsets) {
  std::uint64_t factor = 0;
  for (std::size_t i = 0; i < offsets.size() && factor != 1; ++i) {
    if (factor == 0 || offsets[i] % factor != 0) factor = std::gcd(factor, offsets[i]);
  }
  return std::max<std::uint64_t>(factor, 1);
}

#ifdef __x86_64__
/// Gives the offsets eight at a time, since eight fill whole bytes.
class EightOffsets {
 public:
  [[gnu::target("avx2")]] EightOffsets(const char* offsets, std::size_t width)
      : next_(offsets), width_(width) {
    std::array<std::uint32_t, 8> bytes{};
    std::array<std::uint32_t, 8> shifts{};
    for (std::size_t lane = 0; lane < 8; ++lane) {
      const auto bit = static_cast<std::uint32_t>(lane * width - (lane < 4 ? 0 : width / 2 * 8));
      bytes[lane] = bit / 8 * 0x01010101 + 0x03020100;
      shifts[lane] = bit % 8;
    }
    bytes_ = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes.data()));
    shifts_ = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(shifts.data()));
    mask_ = _mm256_set1_epi32((1 << width) - 1);
  }

  [[gnu::target("avx2")]] __m256i next() {
    const __m256i halves = _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(next_ + width_ / 2),
                                               reinterpret_cast<const __m128i*>(next_));
    next_ += width_;
    return _mm256_and_si256(_mm256_srlv_epi32(_mm256_shuffle_epi8(halves, bytes_), shifts_), mask_);
  }

 private:
  const char* next_;
  std::size_t width_;
  __m256i bytes_;
  __m256i shifts_;
  __m256i mask_;
};

[[gnu::target("avx2")]] void unpack_in_lanes(const char* packed, std::size_t width, const Line& line,
                                             std::uint64_t factor, std::span<std::uint32_t> out) {
  EightOffsets offsets(packed, width);
  const __m256i slope = _mm256_set1_epi32(static_cast<int>(line.slope));
  const __m256i factors = _mm256_set1_epi32(static_cast<int>(factor));
  __m256i base = _mm256_add_epi32(_mm256_set1_epi32(static_cast<int>(line.base)),
                                  _mm256_mullo_epi32(slope, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)));
  for (std::size_t i = 0; i < out.size(); i += 8) {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(&out[i]),
                        _mm256_add_epi32(base, _mm256_mullo_epi32(offsets.next(), factors)));
    base = _mm256_add_epi32(base, _mm256_slli_epi32(slope, 3));
  }
}

[[gnu::target("avx2")]] void unpack_in_lanes(const char* packed, std::size_t width, const Line& line,
                                             std::uint64_t factor, std::span<std::uint64_t> out) {
  EightOffsets offsets(packed, width);
  const auto at = [&](std::uint64_t i) { return static_cast<std::int64_t>(line.base + i * line.slope); };
  const __m256i step = _mm256_set1_epi64x(static_cast<std::int64_t>(4 * line.slope));
  const __m256i factors = _mm256_set1_epi64x(static_cast<std::int64_t>(factor));
  __m256i base = _mm256_setr_epi64x(at(0), at(1), at(2), at(3));
  for (std::size_t i = 0; i < out.size(); i += 8) {
    const __m256i eight = offsets.next();
    for (std::size_t half = 0; half < 2; ++half) {
      const __m128i four = half == 0 ? _mm256_castsi256_si128(eight) : _mm256_extracti128_si256(eight, 1);
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(&out[i + 4 * half]),
                          _mm256_add_epi64(base, _mm256_mul_epu32(_mm256_cvtepu32_epi64(four), factors)));
      base = _mm256_add_epi64(base, step);
    }
  }
}

bool has_vectors() { return __builtin_cpu_supports("avx2") != 0; }
#else
template <class Out>
void unpack_in_lanes(const char*, std::size_t, const Line&, std::uint64_t, Out) {}
bool has_vectors() { return false; }
#endif

}  // namespace

Packing pack(std::span<std::uint64_t> values, std::string& out) {
  const Line line = best_line(values);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] -= line.base + i * line.slope;
  const std::uint64_t factor = line.reach == 0 ? 1 : common_factor(values);
  for (std::size_t i = 0; factor > 1 && i < values.size(); ++i) values[i] /= factor;
  const auto needed = static_cast<std::size_t>(std::bit_width(line.reach / factor));
  const std::size_t width = needed > kWidestUnaligned ? 64 : needed;

  const std::size_t start = out.size();
  const Packing packing{line.base, line.slope, factor, width};
  const std::size_t size = packing.bytes_for(values.size());
  out.resize(start + size + sizeof(std::uint64_t));
  char* next = out.data() + start;
  std::uint64_t word = 0;
  std::size_t used = 0;
  for (const std::uint64_t offset : values) {
    word |= offset << used;
    used += width;
    if (used < 64) continue;
    next = put(next, word);
    used -= 64;
    word = used == 0 ? 0 : offset >> (width - used);
  }
  put(next, word);
  out.resize(start + size);
  return packing;
}

const char* take_bytes(std::string_view& bytes, std::uint64_t count) {
  if (count > bytes.size()) throw Malformed{};
  const char* const start = bytes.data();
  bytes.remove_prefix(count);
  return start;
}

Packed::Packed(const Packing& packing, std::string_view& bytes, std::size_t count)
    : count_(count), packing_(packing), offsets_(take_bytes(bytes, packing.bytes_for(count))) {
  if (packing.width > kWidestUnaligned && packing.width != 64) throw Malformed{};
}

bool Packed::suits_vectors() const {
  return packing_.width <= kWidestInLane && packing_.factor <= UINT32_MAX && has_vectors();
}

std::size_t Packed::unpack_eights(std::uint32_t* out) const {
  if (!suits_vectors()) return 0;
  unpack_in_lanes(offsets_, packing_.width, {packing_.base, packing_.slope}, packing_.factor,
                  std::span(out, count_ / 8 * 8));
  return count_ / 8 * 8;
}

std::size_t Packed::unpack_eights(std::uint64_t* out) const {
  if (!suits_vectors()) return 0;
  unpack_in_lanes(offsets_, packing_.width, {packing_.base, packing_.slope}, packing_.factor,
                  std::span(out, count_ / 8 * 8));
  return count_ / 8 * 8;
}

}  // namespace deltaic::store
