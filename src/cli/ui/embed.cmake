# Puts the files of page/ into the program.
set(arrays "")
set(cases "")
set(type_of.html "text/html")
set(type_of.css "text/css")
set(type_of.js "text/javascript")
set(type_of.svg "image/svg+xml")
file(GLOB files CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/page/*")
list(FILTER files INCLUDE REGEX "\\.(html|css|js|svg)$")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
set(index 0)
foreach(path ${files})
  cmake_path(GET path FILENAME name)
  cmake_path(GET path EXTENSION extension)
  file(READ "${path}" text)
  string(APPEND arrays "constexpr char kFile${index}[] = "
                       "R\"page(${text})page\";\n")
  string(APPEND cases "  if (path == \"/${name}\") return Asset{\"${type_of${extension}}\", "
                      "{kFile${index}, sizeof kFile${index} - 1}};\n")
  math(EXPR index "${index} + 1")
endforeach()

set(generated "${CMAKE_CURRENT_BINARY_DIR}/ui_assets.cc")
file(CONFIGURE OUTPUT "${generated}" @ONLY CONTENT [[
#include "cli/ui/assets.h"
namespace postern::ui {
@arrays@
std::optional<Asset> assetAt(std::string_view path) {
@cases@
  return std::nullopt;
}
}
]])
postern_add_generated(cli_ui "${generated}")
