// Who may ask a server.
#pragma once

#include "deltaic/server.hpp"

namespace deltaic::server {

/// The options with a token, which is a new one if they had none. Any that are not safe are an `InputError`.
ServeOptions checked(ServeOptions options);
std::string token_query(const ServeOptions& options);

/// A page from elsewhere can point a name of its own at this machine, and so read the answers. It cannot do
/// that with an IP address, or with a name that the user has chosen.
bool is_allowed_host(const ServeOptions& options, const std::string& host_header);

/// Whether the server listens on loopback alone, and the request is not one that a proxy has passed on under
/// another name.
bool is_on_loopback(const ServeOptions& options, const std::string& host_header);

/// Either token comes as a bearer token, from a browser as the password of any user, or as the parameter
/// `token`.
bool is_authorized(const ServeOptions& options, const std::string& authorization_header,
                   const std::string& parameter);

}  // namespace deltaic::server
