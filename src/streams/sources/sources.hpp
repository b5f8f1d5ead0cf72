// Defining sources.
#pragma once

#include "streams/host/host.hpp"

namespace deltaic::streams {

/// How much of its input tells a source's columns.
enum class Sample : std::uint8_t { kStart, kAll };

/// A source's list of columns as the option `columns` has it, if it is of bare names.
std::optional<std::string> names_without_types(const std::string& list);

/// Whether all that it has read is still in its input, as `views::why_irreplaceable` asks.
bool can_be_read_again(Host& host, const store::Object& source);

/// Reads no rows. Replacing a source keeps its rows and its place if the new definition can go on from them.
/// Otherwise it starts again if its rows can be had again, and else carries them over or is refused.
void create_source(Host& host, store::Transaction& transaction, const sql::CreateConnector& statement,
                   Sample sample = Sample::kStart);

/// `ALTER SOURCE`. Throws unless the source can take these options while it keeps its rows. With `uri` it
/// reads on at another place.
void alter_source(Host& host, store::Transaction& transaction, const store::Object& source,
                  const std::vector<sql::Option>& options);

}  // namespace deltaic::streams
