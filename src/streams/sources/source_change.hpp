// What becomes of a source's rows and place when its definition changes.
#pragma once

#include "streams/host/host.hpp"

namespace deltaic::streams {

/// Whether the two would make the same rows of the same records.
bool keeps_the_same_rows(const store::Definition& before, const store::Definition& after);

/// Whether they also read the text of a record alike, as by `date_order` and `nullstr`.
bool reads_alike(const store::Definition& before, const store::Definition& after);

/// The bookmark with which a source goes on at another URI, if the input there is the one that it has read.
/// With `is_vouched`, the user has said that it is.
std::optional<std::string> bookmark_at(const store::Object& source, const store::Definition& wanted,
                                       bool is_vouched);

/// Fills a new source with the rows of the one that it replaces, column by name, and gives it that one's
/// timeline and rejects. A `ConflictError` if a value or a row would be lost.
void carry_rows(store::Transaction& transaction, const store::Object& from, store::ObjectId to);

}  // namespace deltaic::streams
