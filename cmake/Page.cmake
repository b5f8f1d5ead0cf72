# Writes page_files.hpp, which holds the files of the status page as strings.
set(page_folder ${PROJECT_SOURCE_DIR}/src/server/page)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             ${page_folder}/index.html ${page_folder}/page.css ${page_folder}/page.js)
file(READ ${page_folder}/index.html page_html)
file(READ ${page_folder}/page.css page_css)
file(READ ${page_folder}/page.js page_js)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/page/page_files.hpp @ONLY CONTENT [[
#pragma once

#include <string_view>

namespace deltaic::page {
inline constexpr std::string_view kIndexHtml = R"file(@page_html@)file";
inline constexpr std::string_view kPageCss = R"file(@page_css@)file";
inline constexpr std::string_view kPageJs = R"file(@page_js@)file";
}  // namespace deltaic::page
]])
