#include "shards/protocol.hpp"

#include "deltaic/error.hpp"
#include "store/catalog/storage.hpp"

namespace deltaic::shards {
namespace {

/// Both ends must make the same plans of a query.
std::string release() {
  return DELTAIC_VERSION " with DuckDB " + std::string(duckdb::DuckDB::LibraryVersion());
}

}  // namespace

void write_numbers(store::RecordWriter& out, const std::vector<std::uint64_t>& numbers) {
  out.number(numbers.size());
  for (const std::uint64_t number : numbers) out.number(number);
}

std::vector<std::uint64_t> read_numbers(store::RecordReader& in) {
  std::vector<std::uint64_t> numbers(in.number());
  for (std::uint64_t& number : numbers) number = in.number();
  return numbers;
}

void write_position(store::RecordWriter& out, const store::Position& position) {
  out.number(position.changed_rows);
  out.number(position.next_row_id);
}

store::Position read_position(store::RecordReader& in) {
  return {in.number(), static_cast<store::RowId>(in.number())};
}

void write_object(store::RecordWriter& out, const store::Object& object) {
  out.number(object.id);
  out.bytes(store::definition_record(object));
}

store::Object read_object(store::RecordReader& in) {
  const store::ObjectId id = in.number();
  return store::read_object(id, in.bytes(), "", {});
}

std::string Common::encode() const {
  store::RecordWriter out;
  out.bytes(release());
  out.number(static_cast<std::uint64_t>(verb));
  out.bytes(store);
  for (const std::uint64_t number : {std::uint64_t{shards}, term, job, static_cast<std::uint64_t>(task)})
    out.number(number);
  out.bytes(opening);
  out.bytes(body);
  out.number(is_last ? 1 : 0);
  out.optional_number(sole);
  write_numbers(out, live_jobs);
  return out.finish();
}

Common Common::decode(std::string_view bytes) {
  store::RecordReader in(bytes);
  if (const std::string head = in.text(); head != release())
    throw StoreError("its node has Deltaic " + release() + ", and the head " + head +
                     "; install one on all nodes");
  return {static_cast<Verb>(in.number()),
          in.text(),
          in.number(),
          in.number(),
          in.number(),
          static_cast<Task>(in.number()),
          in.bytes(),
          in.bytes(),
          in.flag(),
          in.optional_number(),
          read_numbers(in)};
}

std::string Request::encode() const {
  store::RecordWriter out;
  for (const std::uint64_t number : {std::uint64_t{shard}, std::uint64_t{begins}, from, next, committed})
    out.number(number);
  write_numbers(out, live_epochs);
  out.bytes(parcel);
  return out.finish();
}

Request Request::decode(std::string_view bytes) {
  store::RecordReader in(bytes);
  return {in.number(), in.flag(), in.number(), in.number(), in.number(), read_numbers(in), in.bytes()};
}

std::string Answer::encode() const {
  store::RecordWriter out;
  out.bytes(error_class);
  out.bytes(error);
  out.number(has_lost_state ? 1 : 0);
  out.bytes(body);
  out.bytes(parcel);
  out.list(shares, [](store::RecordWriter& item, const auto& share) {
    item.number(share.first);
    store::write_share(item, share.second);
  });
  return out.finish();
}

Answer Answer::decode(std::string_view bytes) {
  store::RecordReader in(bytes);
  return {in.text(), in.text(), in.flag(), in.text(), in.text(), in.list([](store::RecordReader& item) {
            return std::pair{item.number(), store::read_share(item)};
          })};
}

std::filesystem::path folder_of_shard(const std::filesystem::path& store, std::size_t shard) {
  return store / store::kShardsFolder / std::to_string(shard);
}

Epochs epochs_in(const store::ObjectPtr& note) {
  store::RecordReader in(note ? std::string_view(note->definition->plan_notes) : "");
  return read_numbers(in);
}

store::ObjectPtr shards_note(const store::Snapshot& snapshot) {
  return snapshot.objects.find({"", store::kShardsNote}, store::Category::kNote);
}

}  // namespace deltaic::shards
