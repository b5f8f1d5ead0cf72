// The choice between a refresh and a rebuild, for a view without a `p`.
#pragma once

#include "views/view_program.hpp"

namespace deltaic::views {

/// The share of an input's rows that has changed since a position. An update counts once.
double changed_share(const store::Object& input, const store::Position& since);

/// Past this share of an input, a rebuild is quicker.
double break_even(const store::Transaction& transaction, const store::Object& view,
                  const ViewProgram& program);

/// What a view knows after a step from its present state, or a build, that took so long.
store::Costs costs_after(const store::Transaction& transaction, const store::Object& view,
                         const ViewProgram& program, bool was_build, double seconds);

}  // namespace deltaic::views
