#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

// The messages of CRI's runtime.v1.ImageService that a pull needs, each in its gRPC frame.
namespace postern::host::cri {

// RemoveImage, ImageStatus and PullImage all take this: an ImageSpec, as the first field.
std::string requestFor(std::string_view image);

// A response's first field: ImageStatus's Image, or PullImage's reference. Nothing if it is unset.
Result<std::optional<std::string>> firstFieldOf(std::string_view response);

}  // namespace postern::host::cri
