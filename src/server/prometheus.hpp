#pragma once

#include "server/survey.hpp"

namespace deltaic::server {

/// In Prometheus's text format.
std::string prometheus_metrics(const store::Transaction& transaction);

}  // namespace deltaic::server
