// A view's columns, and what becomes of its rows when they change.
#pragma once

#include "views/view_program.hpp"

namespace deltaic::views {

/// With the aliases as the first names. Two of one name are a `QueryError`.
std::vector<store::Column> renamed(std::vector<store::Column> columns,
                                   const std::vector<std::string>& aliases);

/// The program's columns, under the names that the view's statement gave.
std::vector<store::Column> columns_of(const ViewProgram& program, const store::Object& view);

/// An insert-only view must keep its rows, so its columns can only be added to and widened. One that
/// `follows_input` to other types needs only the values that it has to fit them.
void change_columns(store::Transaction& transaction, const store::Object& view,
                    std::vector<store::Column> columns, bool follows_input);

/// Call when an object has other columns than `before`. Its readers do not see those that are only added at
/// the end, but after any other change nothing tells the new ones from the old, and they see all.
void show_rearranged_columns(store::Transaction& transaction, const store::Object& before);

}  // namespace deltaic::views
