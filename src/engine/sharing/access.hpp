// Who may ask a server.
#pragma once

#include "deltaic/server.hpp"

namespace deltaic::engine {

/// Throws an `InputError` for options that would open the store to others without a token.
void check_serve_options(const ServeOptions& options);

/// A page from elsewhere can point a name of its own at this machine, and so read the answers. It cannot do
/// that with an IP address, or with a name that the user has chosen.
bool is_allowed_host(const ServeOptions& options, const std::string& host_header);

/// The token comes as a bearer token, or from a browser as the password of any user.
bool is_authorized(const ServeOptions& options, const std::string& authorization_header);

}  // namespace deltaic::engine
