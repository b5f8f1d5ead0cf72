// `COPY` between the store and a client.
#pragma once

#include "wire/sessions/client.hpp"
#include "wire/sessions/commands.hpp"
#include "wire/sessions/cursor.hpp"

namespace deltaic::wire {

/// The query for the columns that a `COPY` of a table has.
std::string query_of_table(Client& client, const Copy& copy);

/// These return the number of rows.
std::uint64_t copy_out(Client& client, Cursor& rows, const CopyFormat& format);
/// All rows are taken before the first is written, so that a slow client holds up no writer. `before_writing`
/// is called in between.
std::uint64_t copy_in(Client& client, const Copy& copy, const std::function<void()>& before_writing);

}  // namespace deltaic::wire
