#pragma once

#include "streams/sources/intake.hpp"

namespace deltaic::streams {

/// Warns of the files of a round that lack a column which others have. The blocks must still have their
/// names.
void report_lacking_files(const Host& host, const store::Object& source,
                          const connectors::SourceSettings& settings, const connectors::Spellings& spellings,
                          const Intake::Taken& taken);

}  // namespace deltaic::streams
