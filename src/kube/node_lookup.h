#pragma once

#include <string>

#include "kube/api.h"

// Questions for the API server itself, where a cache that lags behind it would not do. `api` is
// null with no Kubernetes, and then nothing exists. Any failure is Fault::Unavailable.
namespace postern::kube {

// Null if there is no such Node.
Task<Result<json::Value>> fetchNode(Api* api, std::string name);
Task<Result<bool>> nodeExists(Api* api, const std::string& name);
Task<Result<bool>> objectExists(Api* api, std::string path);

}  // namespace postern::kube
