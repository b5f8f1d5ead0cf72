#include "connectors/kafka/kafka_output.hpp"

#include <duckdb/common/types/uuid.hpp>

#include "connectors/formats/formatter.hpp"
#include "connectors/kafka/kafka_admin.hpp"
#include "store/files/record.hpp"

namespace deltaic::connectors {
namespace {

constexpr int kCallMilliseconds = 1000;
/// Longer than another sink's transaction can stay open by default.
constexpr std::chrono::seconds kPatienceWithProgress{90};
constexpr const char* kHowToStartAgain =
    "; to write all rows again, replace the sink and give it another kafka.transactional.id";

/// Takes the first line off `lines`.
std::string_view take_line(std::string_view& lines) {
  const std::string_view line = lines.substr(0, lines.find('\n'));
  lines.remove_prefix(line.size() + 1);
  return line;
}

/// Its bookmark has the topic's id, the token of the last delivery that is known to have arrived, and that of
/// one that was begun. Tokens are random, so a copy of the store cannot take another's delivery for its own.
class KafkaOutput final : public Output {
 public:
  KafkaOutput(const SinkSettings& settings, const std::string& bookmark, Surroundings& surroundings)
      : settings_(settings),
        surroundings_(surroundings),
        address_(kafka_address(settings.uri)),
        progress_topic_(address_.topic + ".deltaic-progress"),
        admin_(address_, settings.kafka, surroundings) {
    store::RecordReader in(bookmark);
    topic_id_ = in.text();
    arrived_ = in.text();
    begun_ = in.text();
    if (surroundings.is_recovering) admin_.be_patient();
    if (topic_id_.empty()) topic_id_ = admin_.create(address_.topic, std::nullopt).id;
    check_topic();
    admin_.create(progress_topic_, 1, {{"cleanup.policy", "compact"}, {"segment.ms", "600000"}});
    start_producer();
    const std::string last = last_token();
    has_arrived_ = !begun_.empty() && last == begun_;
    if (!has_arrived_ && last != arrived_) {
      throw InputError(
          last.empty() ? progress_topic_ + " no longer says how far this sink has written" + kHowToStartAgain
                       : address_.topic + " has been written as " + id_ +
                             " by another copy of this job, or by another store" + kHowToStartAgain);
    }
    arrived_ = last;
    begun_.clear();
  }

  ~KafkaOutput() override {
    // An open transaction would hold up the topic's readers until it timed out.
    if (is_open_) const KafkaError unused(rd_kafka_abort_transaction(producer_->get(), kCallMilliseconds));
  }

  std::optional<std::string> has_arrived() const override {
    return has_arrived_ ? std::optional(encode()) : std::nullopt;
  }

  std::optional<std::string> begin(const std::vector<std::string>& columns,
                                   const std::vector<std::size_t>& key) override {
    key_ = key;
    std::vector<std::string> key_names;
    for (const std::size_t column : key) key_names.push_back(columns[column]);
    values_ = ndjson_formatter(surroundings_.context, columns);
    keys_ = ndjson_formatter(surroundings_.context, key_names);
    check_topic();
    check(KafkaError(rd_kafka_begin_transaction(producer_->get())));
    is_open_ = true;
    begun_ = duckdb::UUID::ToString(duckdb::UUID::GenerateRandomUUID());
    return encode();
  }

  void write(duckdb::DataChunk& rows, bool deletes) override {
    std::string values;
    std::string keys;
    if (!deletes) values_->append(rows, values);
    if (!key_.empty()) {
      duckdb::DataChunk key;
      for (const std::size_t column : key_) key.data.push_back(duckdb::Vector::Ref(rows.data[column]));
      key.SetCardinalityUnsafe(rows.size());
      keys_->append(key, keys);
    }
    std::string_view values_left = values;
    std::string_view keys_left = keys;
    for (std::size_t row = 0; row < rows.size(); ++row)
      produce(address_.topic, key_.empty() ? std::string_view() : take_line(keys_left),
              deletes ? std::string_view() : take_line(values_left));
  }

  std::string finish() override {
    produce(progress_topic_, id_, begun_);
    admin_.insist("commit to " + address_.topic, [&] {
      return check(KafkaError(rd_kafka_commit_transaction(producer_->get(), kCallMilliseconds)));
    });
    is_open_ = false;
    arrived_ = std::exchange(begun_, {});
    return encode();
  }

 private:
  void check_topic() {
    const auto topic = admin_.describe(address_.topic);
    if (!topic || topic->id != topic_id_)
      throw InputError("the topic " + address_.topic + " has been deleted since the sink wrote to it" +
                       kHowToStartAgain);
  }

  /// This fences every earlier producer of the sink, and ends its open transaction one way or the other.
  void start_producer() {
    const auto given = settings_.kafka.find("transactional.id");
    id_ = given != settings_.kafka.end() ? given->second : "deltaic." + address_.topic + "." + settings_.name;
    // The partitioner is that of Java's clients.
    producer_.emplace(RD_KAFKA_PRODUCER, address_, settings_.kafka,
                      Settings{{"transactional.id", id_},
                               {"partitioner", "murmur2_random"},
                               {"queue.buffering.max.kbytes", "32768"},
                               {"retry.backoff.ms", "10"},
                               {"delivery.report.only.error", "true"}});
    admin_.insist("start transactions", [&] {
      return check(KafkaError(rd_kafka_init_transactions(producer_->get(), kCallMilliseconds)));
    });
  }

  /// Another sink's open transaction can hide our last record, so this reads up to the true end of the log.
  std::string last_token() {
    const std::int64_t end = admin_.offsets(progress_topic_, 1, KafkaAdmin::Offset::kEnd)[0];
    std::string token;
    if (end == 0) return token;
    Settings user = settings_.kafka;
    user.erase("transactional.id");
    const auto consumer = KafkaClient::consumer(address_, user);
    consumer->assign(progress_topic_, {{0, RD_KAFKA_OFFSET_BEGINNING}});
    const auto deadline = std::chrono::steady_clock::now() + kPatienceWithProgress;
    for (std::int64_t next = 0; next < end;) {
      surroundings_.check_stop();
      if (std::chrono::steady_clock::now() > deadline)
        throw UncertainDelivery("cannot read " + progress_topic_ + " to its end");
      const KafkaMessage message(rd_kafka_consumer_poll(consumer->get(), 100));
      if (!message) continue;
      if (is_lasting(message->err))
        throw InputError("cannot read " + progress_topic_ + ": " + rd_kafka_err2str(message->err));
      if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) next = message->offset;
      if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR) continue;
      next = message->offset + 1;
      if (std::string_view(static_cast<const char*>(message->key), message->key_len) == id_)
        token = std::string_view(static_cast<const char*>(message->payload), message->len);
    }
    return token;
  }

  void produce(const std::string& topic, std::string_view key, std::string_view value) {
    KafkaPtr<rd_kafka_topic_t, rd_kafka_topic_destroy>& handle =
        topic == address_.topic ? topic_handle_ : progress_handle_;
    if (!handle) handle.reset(rd_kafka_topic_new(producer_->get(), topic.c_str(), nullptr));
    while (rd_kafka_produce(handle.get(), RD_KAFKA_PARTITION_UA, RD_KAFKA_MSG_F_COPY,
                            const_cast<char*>(value.data()), value.size(), key.data(), key.size(),
                            nullptr) != 0) {
      const rd_kafka_resp_err_t error = rd_kafka_last_error();
      if (error != RD_KAFKA_RESP_ERR__QUEUE_FULL) fail(error, rd_kafka_err2str(error));
      rd_kafka_poll(producer_->get(), 1);
      surroundings_.check_stop();
    }
  }

  /// Returns the code of an error after which the same call may be made again, and throws for any other.
  rd_kafka_resp_err_t check(const KafkaError& error) const {
    if (error && rd_kafka_error_is_retriable(error.get()) == 0)
      fail(rd_kafka_error_code(error.get()), rd_kafka_error_string(error.get()));
    return rd_kafka_error_code(error.get());
  }

  [[noreturn]] void fail(rd_kafka_resp_err_t error, const std::string& cause) const {
    const std::string message = "cannot write to " + address_.topic + ": " + cause;
    // Being fenced also means no more than that a transaction timed out.
    if (error != RD_KAFKA_RESP_ERR__FATAL && (is_lasting(error) || is_lasting(producer_->delivery_failure())))
      throw InputError(message);
    throw UncertainDelivery(message);
  }

  std::string encode() const {
    store::RecordWriter out;
    for (const std::string& field : {topic_id_, arrived_, begun_}) out.bytes(field);
    return out.finish();
  }

  const SinkSettings& settings_;
  Surroundings& surroundings_;
  KafkaAddress address_;
  std::string progress_topic_;
  KafkaAdmin admin_;
  std::string topic_id_;
  std::string arrived_;
  std::string begun_;
  bool has_arrived_ = false;

  std::string id_;
  std::optional<KafkaClient> producer_;
  KafkaPtr<rd_kafka_topic_t, rd_kafka_topic_destroy> topic_handle_;
  KafkaPtr<rd_kafka_topic_t, rd_kafka_topic_destroy> progress_handle_;
  bool is_open_ = false;
  std::vector<std::size_t> key_;
  std::unique_ptr<Formatter> values_;
  std::unique_ptr<Formatter> keys_;
};

}  // namespace

std::unique_ptr<Output> open_kafka_output(const SinkSettings& settings, const std::string& bookmark,
                                          Surroundings& surroundings) {
  return std::make_unique<KafkaOutput>(settings, bookmark, surroundings);
}

}  // namespace deltaic::connectors
