#pragma once

#include "server/survey.hpp"

namespace deltaic::server {

/// A tree below each object that reads nothing. One that is reached twice is unfolded once.
std::string graph_as_text(const std::vector<ObjectStatus>& objects);
std::string graph_as_mermaid(const std::vector<ObjectStatus>& objects);

}  // namespace deltaic::server
