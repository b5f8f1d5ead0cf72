#include "operators/threshold_band.hpp"

namespace deltaic::operators {
namespace {

/// The hashes of the two entries.
constexpr std::uint32_t kLow = 0;
constexpr std::uint32_t kHigh = 1;

}  // namespace

ThresholdBand::ThresholdBand(const Index& stored) {
  Cursor cursor(stored);
  for (cursor.seek(0); cursor.valid(); cursor.next())
    (cursor.entry().hash == kLow ? low_ : high_) = cursor.entry().bytes;
}

Index ThresholdBand::choose(const Index& sample, const Layout& layout, std::string_view least,
                            std::string_view greatest, BlobSpace& blobs) {
  std::pmr::vector<std::string_view> values(&blobs.memory());
  Cursor cursor(sample);
  for (cursor.seek(0); cursor.valid(); cursor.next())
    values.push_back(layout.sort_key(cursor.entry().bytes, 0));
  const auto margin = static_cast<std::ptrdiff_t>(1 + values.size() / kPartsInReserve);
  Sorter bounds(blobs);
  if (const auto first = std::ranges::lower_bound(values, least); first - values.begin() > margin)
    bounds.add(0, {kLow, first[-margin], 1});
  if (const auto end = std::ranges::upper_bound(values, greatest); values.end() - end > margin)
    bounds.add(0, {kHigh, end[margin - 1], 1});
  return bounds.finish();
}

}  // namespace deltaic::operators
