#pragma once

#include <string>
#include <string_view>

#include "base/json.h"
#include "net/http/client.h"

// kube/ is Postern's Kubernetes client: kubeconfigs, calls, watches, and the API server's rules for
// reading a request. Objects stay JSON, so that fields of a release that Postern does not know pass
// through unchanged.

namespace postern::kube {

// More than the largest object that etcd takes, once it is escaped as JSON.
constexpr size_t kLargestReply = size_t{16} << 20;

// JSON calls to a Kubernetes API, or to Postern's own, from one loop. Each has a time limit.
class Api {
 public:
  // Sends a request with this client's credentials.
  using Sender = std::function<Task<Result<http::Response>>(http::Request)>;

  explicit Api(Sender sender) : sender_(std::move(sender)) {}
  Api(Network& network, http::Endpoint endpoint, std::string token = {});

  Task<Result<json::Value>> get(std::string path);
  // False for a 404.
  Task<Result<bool>> exists(std::string path);
  Task<Result<json::Value>> call(std::string method, std::string path, json::Value body,
                                 std::string_view type = "application/json");
  // Server-side apply, which makes the object or corrects it.
  Task<Result<>> apply(std::string path, json::Object object);

  // For streams: sends a request with this client's credentials, and ends with the head.
  Task<Result<http::Response>> send(http::Request request);

 private:
  Task<Result<std::string>> fetch(http::Request request);

  Sender sender_;
};

// The number in an object's or a list's metadata.resourceVersion.
uint64_t versionOf(const json::Value& object);

}  // namespace postern::kube
