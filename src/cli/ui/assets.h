#pragma once

#include <optional>
#include <string_view>

namespace postern::ui {

// One of the files in page/, which the build puts into the binary.
struct Asset {
  std::string_view type;
  std::string_view text;
};

std::optional<Asset> assetAt(std::string_view path);

}  // namespace postern::ui
