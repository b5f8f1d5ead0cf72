#include "streams/sources/partition_order.hpp"

#include "store/files/record.hpp"
#include "streams/sources/recent_notes.hpp"
#include "streams/sources/upserts.hpp"

namespace deltaic::streams {
namespace {

using RowStamp = connectors::Decoded::Stamp;

/// No key is encoded so, since none is NULL.
constexpr const char* kTruncateNote = "\xff truncate";

std::string encode_stamp(const RowStamp& stamp) {
  store::RecordWriter out;
  out.number(stamp.partition);
  out.number(stamp.sent);
  out.number(stamp.logged.milliseconds);
  out.number(stamp.logged.position);
  return out.finish();
}

std::optional<RowStamp> noted_stamp(RecentNotes& notes, std::string_view name) {
  const auto note = notes.find(name);
  if (!note) return std::nullopt;
  store::RecordReader in(*note);
  return RowStamp{static_cast<std::int32_t>(in.number()),
                  static_cast<std::int64_t>(in.number()),
                  {in.number(), in.number()}};
}

/// Whether a word is older than one that was read before it. Of one change, the delete is the older half.
bool is_overtaken(const RowStamp& stamp, const std::optional<RowStamp>& known, bool deletes = false) {
  if (!known || stamp.partition == known->partition) return false;
  if (std::min(stamp.logged, known->logged) != connectors::LogPlace{}) {
    if (stamp.logged != known->logged) return stamp.logged < known->logged;
    if (deletes && stamp.logged.position != 0) return true;
  }
  return stamp.sent < known->sent;
}

class PartitionOrder {
 public:
  explicit PartitionOrder(const store::Object& source)
      : source_(*source.definition),
        notes_(std::make_shared<RecentNotes>(source, RecentNotes::Kind::kStamps)),
        truncate_(noted_stamp(*notes_, kTruncateNote)) {}

  void take(connectors::Decoded& decoded) {
    RowEncoder keys = key_encoder(source_);
    std::size_t number = 0;
    for (const auto& rows : decoded.rows) {
      keys.encode(*rows);
      for (std::size_t row = 0; row < rows->size(); ++row, ++number) {
        if (std::ranges::binary_search(decoded.truncates, number)) {
          truncate(decoded.stamps[number]);
        } else if (!accept(keys.key(row), decoded, number)) {
          void_row(source_, decoded, number, *rows, row);
        }
      }
    }
  }

  SparedKeys finish(store::Transaction& transaction) {
    std::unordered_map<std::string, std::string> added;
    for (const auto& [key, word] : words_) added[key] = encode_stamp(word.stamp());
    if (!truncates_.empty()) added[kTruncateNote] = encode_stamp(truncate_.value());
    notes_->add(transaction, added);
    return [notes = notes_, truncates = truncates_](std::string_view key) {
      const auto stamp = noted_stamp(*notes, key);
      return std::ranges::all_of(truncates, [&](const RowStamp& cut) { return is_overtaken(cut, stamp); });
    };
  }

 private:
  struct Word {
    connectors::Decoded* decoded = nullptr;
    std::size_t number = 0;

    const RowStamp& stamp() const { return decoded->stamps[number]; }
  };

  bool accept(std::string_view key, connectors::Decoded& decoded, std::size_t number) {
    const Word word{&decoded, number};
    const auto [last, is_new] = words_.try_emplace(std::string(key), word);
    const auto known = is_new ? noted_stamp(*notes_, key) : std::optional(last->second.stamp());
    if (is_overtaken(word.stamp(), known, decoded.deletes[number]) || is_overtaken(word.stamp(), truncate_)) {
      if (is_new) words_.erase(last);
      return false;
    }
    last->second = word;
    return true;
  }

  void truncate(const RowStamp& stamp) {
    for (const auto& [key, word] : words_) {
      if (!is_overtaken(stamp, word.stamp())) word.decoded->deletes[word.number] = true;
    }
    if (!is_overtaken(stamp, truncate_)) truncate_ = stamp;
    truncates_.push_back(stamp);
  }

  const store::Definition& source_;
  std::shared_ptr<RecentNotes> notes_;
  /// The latest, of any round.
  std::optional<RowStamp> truncate_;
  std::vector<RowStamp> truncates_;
  /// By key, its last in this round.
  std::unordered_map<std::string, Word> words_;
};

}  // namespace

SparedKeys order_across_partitions(store::Transaction& transaction, const store::Object& source,
                                   Arrivals& arrivals) {
  PartitionOrder order(source);
  for (Arrival& arrival : arrivals) order.take(arrival.decoded);
  return order.finish(transaction);
}

}  // namespace deltaic::streams
