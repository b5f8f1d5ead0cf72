#include "base/check.hpp"

#include <filesystem>
#include <string>

#include "deltaic/error.hpp"

namespace deltaic {

void fail_internally(std::string_view what, std::source_location where) {
  throw Error("internal error in " + std::filesystem::path(where.file_name()).filename().string() + ":" +
              std::to_string(where.line()) + ": " + std::string(what) + "; please report this as a bug");
}

}  // namespace deltaic
