#pragma once

#include "streams/host/host.hpp"

namespace deltaic::streams {

/// `ALTER SOURCE … FORGET`: the source becomes as if it had never read the files that the glob takes, by
/// their
/// `_file` or by their path.
void forget_files(Host& host, store::Transaction& transaction, const store::Object& source,
                  const std::string& glob);

}  // namespace deltaic::streams
