#include "projects/ledger.hpp"

#include "base/hash.hpp"
#include "store/files/record.hpp"
#include "views/irreplaceable.hpp"

namespace deltaic::projects {
namespace {

constexpr const char* kLedgerNote = "made by runs";

std::uint64_t hash_of_name(const store::Object& object) { return hash64(object.definition->name.to_sql()); }

}  // namespace

Ledger::Ledger(const store::Transaction& transaction) {
  const std::string note = transaction.note(kLedgerNote);
  const auto read = [](store::RecordReader& in) {
    return std::pair{in.number(), Entry{in.number(), in.text(), in.number(), in.optional_number()}};
  };
  for (auto& entry : store::RecordReader(note).list(read)) entries_.insert(std::move(entry));
}

const Ledger::Entry* Ledger::find(const store::Object& object) const {
  const auto found = entries_.find(object.id);
  return found != entries_.end() && found->second.name_hash == hash_of_name(object) ? &found->second
                                                                                    : nullptr;
}

void Ledger::enter(const store::Object& object, std::string file, std::uint64_t run) {
  Entry& entry = entries_[object.id];
  entry = {hash_of_name(object), std::move(file), run, entry.derived_at};
}

void Ledger::set_derived(const store::Object& table, bool is_derived) {
  if (find(table) == nullptr) enter(table, "", 0);
  entries_[table.id].derived_at =
      is_derived ? std::optional(table.contents.position.changed_rows) : std::nullopt;
}

bool Ledger::was_derived(const store::Object& table) const {
  const Entry* entry = find(table);
  return entry != nullptr && entry->derived_at;
}

std::optional<std::string> Ledger::why_irreplaceable(const store::Transaction& transaction,
                                                     const store::Object& object,
                                                     const std::function<bool()>& can_read_again) const {
  if (object.kind().is<store::Sequence>()) return "it would give its values again";
  if (!store::has_rows(object.category())) return std::nullopt;
  if (object.kind().is<store::Table>()) {
    const Entry* entry = find(object);
    if (object.contents.rows == 0 ||
        (entry != nullptr && entry->derived_at == object.contents.position.changed_rows))
      return std::nullopt;
  }
  return views::why_irreplaceable(transaction, object, can_read_again);
}

void Ledger::save(store::Transaction& transaction) {
  std::erase_if(entries_, [&](const auto& entry) {
    const store::ObjectPtr object = transaction.find(entry.first);
    return !object || find(*object) == nullptr;
  });
  if (entries_.empty() && transaction.note(kLedgerNote).empty()) return;
  store::RecordWriter out;
  out.list(entries_, [](store::RecordWriter& item, const auto& entry) {
    item.number(entry.first);
    item.number(entry.second.name_hash);
    item.bytes(entry.second.file);
    item.number(entry.second.run);
    item.optional_number(entry.second.derived_at);
  });
  transaction.set_note(kLedgerNote, out.finish());
}

}  // namespace deltaic::projects
