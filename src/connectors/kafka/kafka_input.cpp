#include "connectors/kafka/kafka_input.hpp"

#include "base/sizes.hpp"
#include "connectors/avro/schema_registry.hpp"
#include "connectors/formats/record_walker.hpp"
#include "connectors/kafka/kafka_admin.hpp"
#include "connectors/kafka/kafka_fetcher.hpp"
#include "connectors/kafka/kafka_place.hpp"
#include "deltaic/error.hpp"
#include "store/files/record.hpp"
#include "store/rows/event_time.hpp"

namespace deltaic::connectors {
namespace {

constexpr const char* kHowToGoOn = "; to go on with what the topic has now, set on_lost_offsets = 'earliest'";

/// Its bookmark is a `TopicPlace`.
class KafkaInput final : public Input {
 public:
  KafkaInput(const SourceSettings& settings, const std::string& bookmark, Surroundings& surroundings)
      : settings_(settings),
        surroundings_(surroundings),
        address_(kafka_address(settings.uri)),
        admin_(address_, settings.kafka, surroundings),
        place_(TopicPlace::decode(bookmark)),
        fresh_at_(place_.fresh_at) {
    if (!settings.registry.address.empty())
      registry_ = std::make_shared<const SchemaRegistry>(settings.registry, surroundings);
    if (settings.format != InputFormat::kCsv) return;
    CsvLayout layout{.delimiter = settings.delimiter.value_or(',')};
    std::ranges::copy_if(settings.declared, std::back_inserter(layout.columns), [](const std::string& name) {
      return std::ranges::count(metadata_columns(), name, &store::Column::name) == 0;
    });
    layout.named_width = layout.columns.size();
    layout_ = std::make_shared<const CsvLayout>(std::move(layout));
  }

  void look() override {
    if (!surroundings_.is_following) admin_.start_afresh();
    looked_at_ = store::wall_clock();
    topic_ = describe();
    if (!place_.topic_id.empty() && !topic_.may_be(place_.topic_id)) {
      report_loss(replaced());
      place_ = {.has_left_records = true};
    }
    if (topic_.partitions != partitions()) fetcher_.reset();
    if (place_.topic_id.empty()) {
      for (const std::int64_t first : admin_.offsets(address_.topic, topic_.partitions, Offset::kFirst))
        place_.partitions.push_back({first, first, 0});
      fresh_at_ = place_.fresh_at = looked_at_;
    }
    place_.topic_id = topic_.id;
    place_.partitions.resize(std::max(partitions(), topic_.partitions), {.records = 0});
    find_ends();
    for (std::size_t i = 0; i < partitions(); ++i) {
      if (stable_ends_[i] < place_.partitions[i].next) fetcher_.reset();
    }
    if (!fetcher_) check_place();
    committed_ = place_;
  }

  std::optional<Block> read(std::size_t bytes) override {
    auto quiet_since = std::chrono::steady_clock::now();
    while (backlog().messages > 0) {
      surroundings_.check_stop();
      if (!fetcher_) fetcher_.emplace(address_, settings_.kafka, own_offsets(), order());
      auto fetched = fetcher_->next(bytes, stable_ends_);
      if (fetched && continues_the_log(fetched->block)) return accept(std::move(*fetched));
      if (fetched || fetcher_->has_lost_place()) {
        fetcher_.reset();
        check_topic();
        find_ends();
        has_probed_ = false;
        check_place();
        committed_ = place_;
      } else if (std::chrono::steady_clock::now() - quiet_since > std::chrono::seconds(1)) {
        // An outage and a deleted topic both look like silence.
        check_topic();
        quiet_since = std::chrono::steady_clock::now();
      }
    }
    return std::nullopt;
  }

  std::string bookmark() override {
    const bool has_read = std::exchange(has_read_, false);
    // A consumer reads on at the old offsets of a topic that was created again, without a word.
    if (has_read) check_topic();
    if (has_read && !topic_.has_own_id() && !changed_partitions(committed_).empty())
      throw InputError(replaced() + kHowToGoOn);
    if (backlog().messages == 0) fresh_at_ = std::max(fresh_at_, looked_at_);
    // Noting the time at each look would make an idle job commit.
    if (has_read) place_.fresh_at = fresh_at_;
    committed_ = place_;
    return place_.encode();
  }

  std::vector<std::string> deal(std::size_t shards) override {
    constexpr std::int64_t kMostOfAPartition = 1 << 20;
    shards_ = shards;
    std::vector<std::string> deals(shards);
    for (std::size_t shard = 0; shard < shards; ++shard) {
      std::vector<std::int64_t> ends = offsets_of(&PartitionPlace::next);
      for (std::size_t i = shard; i < partitions(); i += shards)
        ends[i] = std::clamp(stable_ends_[i], ends[i], ends[i] + kMostOfAPartition);
      if (ends == offsets_of(&PartitionPlace::next)) continue;
      store::RecordWriter out;
      out.number(shard);
      out.number(shards);
      out.bytes(place_.encode());
      out.list(ends, [](store::RecordWriter& item, std::int64_t end) { item.number(end); });
      deals[shard] = out.finish();
    }
    return deals;
  }

  void take_deal(const std::string& deal) override {
    const std::vector<std::int64_t> reached = own_offsets();
    store::RecordReader in(deal);
    shard_ = in.number();
    shards_ = in.number();
    is_dealt_ = true;
    const TopicPlace known = std::exchange(place_, TopicPlace::decode(in.text()));
    committed_ = place_;
    ends_ = stable_ends_ =
        in.list([](store::RecordReader& item) { return static_cast<std::int64_t>(item.number()); });
    if (reached == own_offsets() && known.topic_id == place_.topic_id) return;
    fetcher_.reset();
    topic_ = describe();
  }

  void collect(std::size_t shard, const std::string& bookmark) override {
    const TopicPlace read = TopicPlace::decode(bookmark);
    for (std::size_t i = shard; i < partitions(); i += shards_) place_.partitions[i] = read.partitions[i];
    place_.has_left_records |= read.has_left_records;
  }

  bool may_have_missed_deletes() override {
    if (!std::exchange(has_met_gap_, false) || settings_.key.empty()) return false;
    const store::Time now = store::wall_clock();
    const std::int64_t milliseconds = (now - fresh_at_) / 1000;
    // A follower's gaps are those of transactions.
    if (surroundings_.is_following && milliseconds < 1000) return false;
    const auto configuration = admin_.configuration(address_.topic);
    if (configuration &&
        (!configuration->is_compacted || milliseconds < configuration->tombstone_milliseconds))
      return false;
    if (!configuration && now - fresh_at_ < store::kOneDay) return false;
    fresh_at_ = now;
    if (has_its_start()) return true;
    report_loss(address_.topic + " may have lost tombstones to compaction before they were read, and a key " +
                "that it lacks may also have gone by retention");
    return false;
  }

  bool can_repeat() override {
    if (place_.topic_id.empty()) return true;
    topic_ = describe();
    if (!topic_.may_be(place_.topic_id) || topic_.partitions < partitions() || !has_its_start()) return false;
    find_ends();
    for (std::size_t i = 0; i < partitions(); ++i) {
      if (stable_ends_[i] < place_.partitions[i].next) return false;
    }
    return changed_partitions(place_).empty() && has_every_record();
  }

  Backlog backlog() const override {
    Backlog backlog;
    for (std::size_t i = 0; i < stable_ends_.size(); ++i)
      backlog.messages += std::max<std::int64_t>(0, stable_ends_[i] - place_.partitions[i].next);
    return backlog;
  }
  std::size_t partitions() const override { return place_.partitions.size(); }
  bool is_drained(std::size_t partition) const override {
    return place_.partitions[partition].next >= ends_[partition];
  }

 private:
  using Offset = KafkaAdmin::Offset;

  KafkaFetcher::Order order() const {
    return settings_.key.empty() ? KafkaFetcher::Order::kAsFetched : KafkaFetcher::Order::kByTime;
  }

  KafkaAdmin::Topic describe() {
    const auto topic = admin_.describe(address_.topic);
    if (!topic) throw InputError("there is no topic " + address_.topic + " at " + address_.brokers);
    return *topic;
  }

  std::vector<std::int64_t> offsets(Offset which) {
    return admin_.offsets(address_.topic, partitions(), which);
  }

  std::vector<std::int64_t> offsets_of(std::int64_t PartitionPlace::* field) const {
    std::vector<std::int64_t> found;
    for (const PartitionPlace& partition : place_.partitions) found.push_back(partition.*field);
    return found;
  }

  bool is_own(std::size_t partition) const { return !is_dealt_ || partition % shards_ == shard_; }

  std::vector<std::int64_t> own_offsets() const {
    std::vector<std::int64_t> own = offsets_of(&PartitionPlace::next);
    for (std::size_t i = 0; i < own.size(); ++i) own[i] = is_own(i) ? own[i] : -1;
    return own;
  }

  void find_ends() {
    stable_ends_ = offsets(Offset::kStableEnd);
    for (std::size_t i = 0; i < partitions(); ++i) stable_ends_[i] = is_own(i) ? stable_ends_[i] : 0;
    ends_ = settings_.idle_timeout ? offsets(Offset::kEnd) : stable_ends_;
  }

  std::string replaced() const {
    return "the topic " + address_.topic + " is on another cluster, or was deleted and created again";
  }

  void check_topic() {
    if (!describe().may_be(place_.topic_id)) throw InputError(replaced() + kHowToGoOn);
  }

  void report_loss(const std::string& what) const {
    if (!settings_.skips_lost_offsets) throw InputError(what + kHowToGoOn);
    surroundings_.warn(what + "; going on with what is there");
  }

  /// Before fetching starts. Where the user allows a loss, this moves the place to what is there.
  void check_place() {
    const auto firsts = offsets(Offset::kFirst);
    const auto ends = offsets(Offset::kEnd);
    const bool probes = !std::exchange(has_probed_, true) || backlog().messages > 0;
    const std::set<std::size_t> changed = probes ? changed_partitions(place_) : std::set<std::size_t>();
    for (std::size_t i = 0; i < partitions(); ++i) {
      PartitionPlace& partition = place_.partitions[i];
      const std::string name = address_.topic + " partition " + std::to_string(i);
      const std::string next = std::to_string(partition.next);
      if (partition.next < firsts[i]) {
        report_loss(name + " lost the offsets " + next + " to " + std::to_string(firsts[i] - 1) +
                    " before they were read");
        partition.next = firsts[i];
      } else if (partition.next > ends[i] || changed.contains(i)) {
        report_loss(name +
                    (partition.next > ends[i]
                         ? " now ends at offset " + std::to_string(ends[i]) + ", but was read up to "
                         : " was cut back or created again, and has other records than those read "
                           "before offset ") +
                    next);
        partition.next = first_new_offset(i, firsts[i]);
      } else {
        continue;
      }
      partition.last.reset();
      place_.has_left_records = true;
    }
    if (topic_.has_own_id()) probe_.reset();
  }

  /// A new leader may have cut the log back. librdkafka notices that only in a partition from which it has
  /// fetched a record before.
  bool continues_the_log(const Block& block) {
    TopicPlace doubtful;
    for (const Block::Message& message : block.messages) {
      const PartitionPlace& partition = place_.partitions[message.partition];
      if (!partition.last || partition.last->epoch == message.epoch) continue;
      doubtful.partitions.resize(partitions());
      doubtful.partitions[message.partition] = partition;
    }
    if (doubtful.partitions.empty()) return true;
    const bool is_same = changed_partitions(doubtful).empty();
    probe_.reset();
    return is_same;
  }

  KafkaProbe& probe() {
    if (!probe_) probe_.emplace(address_, settings_.kafka, surroundings_, [this] { check_topic(); });
    return *probe_;
  }

  /// Those whose log differs from the one that was read up to `place`.
  std::set<std::size_t> changed_partitions(const TopicPlace& place) {
    std::set<std::size_t> changed;
    if (std::ranges::none_of(place.partitions,
                             [](const auto& partition) { return partition.last.has_value(); }))
      return changed;
    const auto ends = offsets(Offset::kStableEnd);
    std::map<std::size_t, KafkaClient::Start> starts;
    for (std::size_t i = 0; i < place.partitions.size(); ++i) {
      const std::optional<Landmark>& last = place.partitions[i].last;
      if (last && last->offset >= ends[i]) changed.insert(i);
      if (last && last->offset < ends[i]) starts[i] = {last->offset, last->epoch};
    }
    if (starts.empty()) return changed;
    const auto findings = probe().find(starts);
    const auto firsts = offsets(Offset::kFirst);
    for (const auto& [i, finding] : findings) {
      const PartitionPlace& partition = place.partitions[i];
      if (partition.last->offset >= firsts[i] && contradicts(finding, partition)) changed.insert(i);
    }
    return changed;
  }

  bool contradicts(const KafkaProbe::Finding& finding, const PartitionPlace& partition) {
    const Landmark& last = partition.last.value();
    const std::optional<Landmark>& found = finding.record;
    if (finding.is_refused) return true;
    if (found && found->offset < partition.next) {
      return found->offset != last.offset || found->digest != last.digest ||
             (found->epoch != last.epoch && std::min(found->epoch, last.epoch) >= 0);
    }
    const auto configuration = admin_.configuration(address_.topic);
    return configuration && !configuration->is_compacted;
  }

  /// A log is cut back by a new leader, whose records have a later epoch. If they cannot be told from those
  /// that were read, all count as new.
  std::int64_t first_new_offset(std::size_t partition, std::int64_t first) {
    const PartitionPlace& place = place_.partitions[partition];
    if (!place.last) return std::clamp(stable_ends_[partition], first, place.next);
    if (!topic_.has_own_id() || place.last->epoch < 0) return first;
    std::int64_t low = first;
    for (std::int64_t high = stable_ends_[partition]; low < high;) {
      const std::int64_t middle = low + (high - low) / 2;
      const auto found = probe().find({{partition, {middle}}}).at(partition).record;
      const bool was_read = found && found->epoch <= place.last->epoch;
      was_read ? low = middle + 1 : high = middle;
    }
    return low <= place.last->offset ? low : first;
  }

  /// Whether nothing but compaction can have taken records that were read.
  bool has_its_start() {
    const auto firsts = offsets(Offset::kFirst);
    for (std::size_t i = 0; i < partitions(); ++i) {
      const PartitionPlace& partition = place_.partitions[i];
      if (firsts[i] > partition.first && partition.next > partition.first) return false;
    }
    return !place_.has_left_records;
  }

  /// Only a count shows what compaction has taken, also under an earlier policy.
  bool has_every_record() {
    const std::vector<std::int64_t> ends = offsets_of(&PartitionPlace::next);
    std::vector<std::int64_t> reached = offsets_of(&PartitionPlace::first);
    std::int64_t missing = 0;
    for (const PartitionPlace& partition : place_.partitions) {
      if (!partition.records) {
        const auto configuration = admin_.configuration(address_.topic);
        if (configuration && !configuration->is_compacted) return true;
      }
      missing += static_cast<std::int64_t>(partition.records.value_or(partition.next));
    }
    KafkaFetcher fetcher(address_, settings_.kafka, reached, KafkaFetcher::Order::kByTime);
    while (!std::ranges::equal(reached, ends, std::greater_equal()) && !fetcher.has_lost_place()) {
      surroundings_.check_stop();
      const auto fetched = fetcher.next(sizes().block_bytes, ends);
      if (!fetched) {
        check_topic();
        continue;
      }
      for (std::size_t i = 0; i < fetched->block.records.size(); ++i)
        missing -= std::cmp_less(fetched->block.records[i].place, ends[fetched->block.messages[i].partition]);
      for (const auto& [partition, end] : fetched->ends) reached[partition] = end;
    }
    return missing == 0;
  }

  /// Moves the place past a block.
  bool is_compacted() {
    if (!is_compacted_) {
      const auto configuration = admin_.configuration(address_.topic);
      is_compacted_ = configuration && configuration->is_compacted;
    }
    return *is_compacted_;
  }

  Block accept(KafkaFetcher::Fetched fetched) {
    Block& block = fetched.block;
    block.layout = layout_;
    block.format = registry_;
    block.is_compacted = settings_.format == InputFormat::kDebezium && is_compacted();
    std::vector<std::optional<std::size_t>> lasts(partitions());
    for (std::size_t i = 0; i < block.records.size(); ++i) {
      const Block::Message& message = block.messages[i];
      PartitionPlace& partition = place_.partitions[message.partition];
      const auto offset = static_cast<std::int64_t>(block.records[i].place);
      has_met_gap_ |= std::exchange(partition.next, offset + 1) < offset;
      if (partition.records) ++*partition.records;
      lasts[message.partition] = i;
      if (message.is_tombstone && settings_.key.empty() && !std::exchange(has_met_tombstone_, true))
        surroundings_.warn(address_.topic +
                           " has tombstones, which delete nothing in a source without a key");
    }
    for (const auto& [number, end] : fetched.ends) {
      PartitionPlace& partition = place_.partitions[number];
      has_met_gap_ |= std::exchange(partition.next, end) < end;
      if (!lasts[number]) continue;
      const Block::Message& message = block.messages[*lasts[number]];
      const Block::Record& record = block.records[*lasts[number]];
      partition.last = {
          static_cast<std::int64_t>(record.place), message.epoch,
          Landmark::digest_of(message.timestamp, block.text(message.key.value_or(Block::Span())),
                              block.text(record.text))};
    }
    has_read_ = true;
    return std::move(block);
  }

  const SourceSettings& settings_;
  Surroundings& surroundings_;
  KafkaAddress address_;
  KafkaAdmin admin_;
  std::shared_ptr<const CsvLayout> layout_;
  std::shared_ptr<const SchemaRegistry> registry_;
  TopicPlace place_;
  /// As it was before the blocks since the last bookmark.
  TopicPlace committed_;
  /// Ahead of that in `place_`.
  store::Time fresh_at_ = 0;

  /// What the last look found.
  store::Time looked_at_ = 0;
  KafkaAdmin::Topic topic_;
  std::vector<std::int64_t> stable_ends_;
  std::vector<std::int64_t> ends_;

  /// With a deal, it reads one partition in so many.
  bool is_dealt_ = false;
  std::size_t shard_ = 0;
  std::size_t shards_ = 1;

  std::optional<KafkaFetcher> fetcher_;
  std::optional<KafkaProbe> probe_;
  std::optional<bool> is_compacted_;
  bool has_probed_ = false;
  bool has_read_ = false;
  bool has_met_gap_ = false;
  bool has_met_tombstone_ = false;
};

}  // namespace

std::unique_ptr<Input> open_kafka_input(const SourceSettings& settings, const std::string& bookmark,
                                        Surroundings& surroundings) {
  return std::make_unique<KafkaInput>(settings, bookmark, surroundings);
}

}  // namespace deltaic::connectors
