// The files that decide what a command does.
#pragma once

#include <string>
#include <vector>

namespace deltaic::frames::chains {

/// A digest of the program, of the files that the other words name, and of the scripts that those name in
/// turn. It goes by their content, so it is the same in a project that was moved.
std::string digest_of_program(const std::vector<std::string>& words);

}  // namespace deltaic::frames::chains
