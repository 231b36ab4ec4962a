#include "kube/node_lookup.h"

#include "base/encoding.h"

namespace postern::kube {

Task<Result<json::Value>> fetchNode(Api* api, std::string name) {
  if (api == nullptr) co_return nullptr;
  const auto found = co_await api->get("/api/v1/nodes/" + percentEncode(name));
  if (found) co_return found;
  if (found.error().fault == Fault::NotFound) co_return nullptr;
  co_return found.error().as(Fault::Unavailable).within("asking the API server");
}

Task<Result<bool>> nodeExists(Api* api, const std::string& name) {
  return objectExists(api, "/api/v1/nodes/" + percentEncode(name));
}

Task<Result<bool>> objectExists(Api* api, std::string path) {
  if (api == nullptr) co_return false;
  const auto found = co_await api->exists(std::move(path));
  if (!found) co_return found.error().as(Fault::Unavailable).within("asking the API server");
  co_return *found;
}

}  // namespace postern::kube
