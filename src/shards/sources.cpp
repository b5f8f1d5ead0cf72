// The shards read a source side by side. The head looks at the input and deals it out. Each shard decodes its
// deal, and sends each row to the shard that owns it.
//
// Only the head may change the source's columns, or what is known of its spellings. A shard that would have
// to tells it so, and the deal is read again.
#include "base/varint.hpp"
#include "shards/errand.hpp"
#include "shards/head.hpp"
#include "store/rows/table_scan.hpp"
#include "streams/host/open.hpp"
#include "streams/sources/file_writer.hpp"
#include "streams/sources/widening.hpp"

namespace deltaic::shards {
namespace {

/// How a shard's round has ended.
enum class Outcome : std::uint8_t { kHasMore, kIsAtEnd, kHasLearned, kHasFailed };

std::string spellings_record(const connectors::Spellings& spellings) {
  return streams::SourceState{.spellings = spellings}.encode();
}

connectors::Spellings read_spellings(store::RecordReader& in) {
  return streams::SourceState::of({.progress = {.bookmark = in.text()}}).spellings;
}

struct Reject {
  connectors::Fault fault;
  store::Origin origin;
};

class Reading {
 public:
  Reading(Scene scene, store::RecordReader& opening)
      : scene_(scene),
        source_(read_object(opening)),
        known_(read_spellings(opening)),
        spellings_(known_),
        keeps_types_(opening.flag()),
        router_(scene.post, 0, store::Router::To::kOwnerOfKey, store::all_columns(source_),
                store::shard_key_of(source_)) {
    connectors::Surroundings& surroundings = scene.place.host.surroundings();
    surroundings.is_following = opening.flag();
    surroundings.is_final = opening.flag();
    replaced_.has_all = opening.flag();
    for (const store::FileNumber file : read_numbers(opening)) replaced_.files.insert(file);
    const std::string deal = opening.list([](auto& item) { return item.text(); }).at(scene.post.own());

    std::shared_ptr<Workplace::OpenSource>& open = scene.place.sources[source_.id];
    connectors::SourceSettings settings = connectors::SourceSettings::of(*source_.definition);
    if (!open || open->connector != *source_.kind().connector() ||
        open->settings.declared != settings.declared)
      open = std::make_shared<Workplace::OpenSource>(
          Workplace::OpenSource{*source_.kind().connector(), std::move(settings)});
    open_ = open;
    is_at_end_ = deal.empty();
    if (is_at_end_) return;
    // It goes back to the workplace only after a deal that was read to its end.
    input_ = open->input ? std::move(open->input) : connectors::open_input(open->settings, "", surroundings);
    input_->take_deal(deal);
  }

  void round(store::RecordReader& /*body*/, bool is_last, store::RecordWriter& answer) {
    streams::Host& host = scene_.place.host;
    host.serve({&scene_.place.session, nullptr, {}, [&](const std::string& message) {
                  warnings_.push_back(message);
                }});
    const std::shared_ptr<void> serving(nullptr, [&](void*) { host.serve({}); });
    store_rows();
    is_last ? finish(answer) : read_on(answer);
  }

 private:
  void store_rows() {
    if (!writer_)
      writer_ =
          streams::write_files(scene_.transaction, source_.id, open_->settings, unused_state_, replaced_);
    read_with_origins(scene_.post.take(0), source_.definition->types(),
                      [&](const store::Origin& origin, duckdb::DataChunk& rows) {
                        streams::Arrival arrival{{.file = origin}};
                        duckdb::DataChunk& lent =
                            *arrival.decoded.rows.emplace_back(std::make_unique<duckdb::DataChunk>());
                        lent.InitializeEmpty(rows.GetTypes());
                        lent.Reference(rows);
                        writer_->add(arrival);
                      });
  }

  bool widen(std::vector<store::Column> wanted) const {
    const store::ObjectPtr source = scene_.transaction.get(source_.id);
    if (keeps_types_) std::ranges::copy(source->definition->columns, wanted.begin());
    scene_.transaction.set_columns(source_.id, wanted, true);
    return scene_.transaction.get(source_.id)->definition != source->definition;
  }

  void read_on(store::RecordWriter& answer) {
    streams::Intake intake(scene_.place.host, scene_.transaction, source_.id, open_->settings, spellings_);
    intake.widen = std::bind_front(&Reading::widen, this);
    streams::Intake::Taken taken{.is_at_end = true};
    std::vector<Reject> rejects;
    try {
      if (!is_at_end_)
        taken = intake.take(
            *input_, [&](const auto& fault, const auto& origin) { rejects.push_back({fault, origin}); });
    } catch (const InputError& error) {
      // What another shard learns may settle it.
      answer.number(static_cast<std::uint64_t>(Outcome::kHasFailed));
      return answer.bytes(error.what());
    }
    const store::ObjectPtr source = scene_.transaction.get(source_.id);
    if (source->definition->columns != source_.definition->columns || spellings_ != known_) {
      answer.number(static_cast<std::uint64_t>(Outcome::kHasLearned));
      write_object(answer, *source);
      return answer.bytes(spellings_record(spellings_));
    }
    for (const streams::Arrival& arrival : taken.arrivals) send(arrival);
    router_.flush();
    records_ += rejects.size();
    is_at_end_ = taken.is_at_end;
    answer.number(static_cast<std::uint64_t>(is_at_end_ ? Outcome::kIsAtEnd : Outcome::kHasMore));
    answer.list(rejects, [](store::RecordWriter& item, const Reject& reject) {
      for (const std::string* text :
           {&reject.fault.reason, &reject.fault.position, &reject.fault.json, &reject.origin.name})
        item.bytes(*text);
      item.number(reject.origin.file);
    });
  }

  void send(const streams::Arrival& arrival) {
    const auto time_column = store::time_column(*source_.definition);
    router_.set_heading(heading_of(arrival.block.file));
    for (const auto& rows : arrival.decoded.rows) {
      router_.add({*rows, insert_weights()});
      records_ += rows->size();
      store::LatestTime& times =
          times_.try_emplace(arrival.block.partition, source_.kind().timing()).first->second;
      if (time_column) times.add(rows->data[*time_column]);
    }
  }

  void finish(store::RecordWriter& answer) {
    writer_->finish();
    answer.bytes(input_ ? input_->bookmark() : "");
    if (input_) open_->input = std::move(input_);
    answer.number(records_);
    answer.list(warnings_,
                [](store::RecordWriter& item, const std::string& message) { item.bytes(message); });
    for (const auto& [partition, times] : times_) {
      answer.number(partition);
      answer.number(times.latest);
      answer.number(times.rows_ahead);
    }
  }

  Scene scene_;
  /// As the head has it.
  store::Object source_;
  connectors::Spellings known_;
  connectors::Spellings spellings_;
  /// The head could not widen them.
  bool keeps_types_;
  store::Router router_;
  store::FileSet replaced_;
  std::shared_ptr<Workplace::OpenSource> open_;
  std::unique_ptr<connectors::Input> input_;
  bool is_at_end_ = false;
  streams::SourceState unused_state_;
  std::unique_ptr<streams::FileWriter> writer_;
  std::uint64_t records_ = 0;
  std::map<std::size_t, store::LatestTime> times_;
  std::vector<std::string> warnings_;
};

/// The head's side of one deal.
class Dealing {
 public:
  Dealing(streams::Host& host, store::Transaction& transaction, store::ObjectId source,
          streams::SourceState& state)
      : host_(host), transaction_(transaction), source_(source), state_(state) {}

  std::string opening(const store::FileSet& replaced, const std::vector<std::string>& deals) const {
    store::RecordWriter out;
    write_object(out, *transaction_.get(source_));
    out.bytes(spellings_record(state_.spellings));
    for (const bool flag :
         {keeps_types_, host_.surroundings().is_following, host_.surroundings().is_final, replaced.has_all})
      out.number(flag ? 1 : 0);
    write_numbers(out, {replaced.files.begin(), replaced.files.end()});
    out.list(deals, [](store::RecordWriter& item, const std::string& deal) { item.bytes(deal); });
    return out.finish();
  }

  /// False if it has learned something, and must start again.
  bool read_to_end(Job& job, views::RejectWriter& rejects) {
    for (bool has_more = true; has_more;) {
      has_more = false;
      std::optional<std::string> failure;
      for (const std::string& answer : job.round(false)) {
        store::RecordReader in(answer);
        const auto outcome = static_cast<Outcome>(in.number());
        if (outcome == Outcome::kHasLearned) return learn(in), false;
        if (outcome == Outcome::kHasFailed && !failure) failure = in.text();
        if (outcome == Outcome::kHasFailed) continue;
        has_more |= outcome == Outcome::kHasMore;
        for (const auto& [fault, origin] : in.list(read_reject))
          rejects.add(fault.reason, fault.position, fault.json, origin);
      }
      if (failure) throw InputError(*failure);
    }
    return true;
  }

 private:
  static Reject read_reject(store::RecordReader& in) {
    Reject reject{{.reason = in.text(), .position = in.text(), .json = in.text()}, {.name = in.text()}};
    reject.origin.file = in.number();
    return reject;
  }

  void learn(store::RecordReader& in) {
    const auto wanted = read_object(in).definition;
    streams::widen_source(host_, transaction_, source_, wanted->columns);
    if (keeps_types_ || transaction_.get(source_)->definition->types() == wanted->types()) {
      state_.spellings = read_spellings(in);
    } else {
      keeps_types_ = true;
    }
  }

  streams::Host& host_;
  store::Transaction& transaction_;
  store::ObjectId source_;
  streams::SourceState& state_;
  bool keeps_types_ = false;
};

}  // namespace

std::string heading_of(const store::Origin& origin) {
  std::array<char, 2 * kMaxVarintBytes> numbers;
  return std::string(numbers.data(),
                     put_varint(put_varint(numbers.data(), origin.file), origin.name.size())) +
         origin.name;
}

void read_with_origins(std::vector<std::string> letters, const Types& types,
                       const std::function<void(const store::Origin&, duckdb::DataChunk&)>& consume) {
  for (std::string& letter : letters) {
    const char* in = letter.data();
    store::Origin origin{take_varint(in)};
    const std::size_t size = take_varint(in);
    origin.name.assign(in, size);
    letter.erase(0, in + size - letter.data());
    std::vector<std::string> one;
    one.push_back(std::move(letter));
    store::LetterReader reader(std::move(one), types);
    while (const auto batch = reader.next()) consume(origin, batch->rows);
  }
}

Head::Read Head::read_source(streams::Host& host, store::Transaction& transaction, store::ObjectId source,
                             connectors::Input& input, const store::FileSet& replaced,
                             streams::SourceState& state) {
  const std::vector<std::string> deals = input.deal(transaction.member().shards);
  if (replaced.empty() && std::ranges::all_of(deals, &std::string::empty)) return {};
  Dealing dealing(host, transaction, source, state);
  std::vector<std::string> answers;
  while (answers.empty()) {
    catch_up(transaction);
    Job job(link_, transaction, Task::kReadSource, dealing.opening(replaced, deals));
    job.let_write(transaction);
    views::RejectWriter rejects(host.context(), transaction, source);
    if (!dealing.read_to_end(job, rejects)) continue;
    answers = job.round(true);
    rejects.finish();
  }

  Read read;
  for (std::size_t shard = 0; shard < answers.size(); ++shard) {
    store::RecordReader in(answers[shard]);
    if (const std::string bookmark = in.text(); !deals[shard].empty()) input.collect(shard, bookmark);
    read.records += in.number();
    for (const std::string& message : in.list([](auto& item) { return item.text(); })) host.warn(message);
    while (!in.at_end()) {
      store::Time& latest = state.latest.at(*read.partitions.insert(in.number()).first);
      latest = std::max(latest, static_cast<store::Time>(in.number()));
      read.rows_ahead += in.number();
    }
  }
  transaction.client().rows_read += read.records;
  return read;
}

Errand begin_read_source(Scene scene, store::RecordReader& opening) {
  return errand_of<Reading>(scene, opening);
}

}  // namespace deltaic::shards
