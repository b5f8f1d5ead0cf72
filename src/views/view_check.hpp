#pragma once

#include "views/view_program.hpp"

namespace deltaic::views {

/// How many rows differ between a view and its query, computed afresh from whole inputs.
std::uint64_t count_wrong_rows(ViewRunner& runner, const store::Transaction& transaction,
                               const store::Object& view, const ViewProgram& program);

}  // namespace deltaic::views
