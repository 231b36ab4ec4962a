#pragma once

#include <string>
#include <string_view>

#include "base/descriptor.h"
#include "net/http/http2_session.h"

namespace postern::host {

// The path of the container runtime's socket. `endpoint` is that path as a kubelet takes it, or
// empty for the first of the usual ones that exists.
Result<std::string> findRuntime(std::string endpoint);
Result<Descriptor> connectToRuntime(const std::string& path);

// gRPC calls to a container runtime, from the loop that makes it. They have no time limit.
class RuntimeClient {
 public:
  explicit RuntimeClient(Descriptor socket);

  // `method` is such as "ImageService/PullImage". cri.h makes requests, and reads responses.
  Task<Result<std::string>> call(std::string_view method, std::string message);

 private:
  http::Http2Session session_;
  Task<Error> running_;
};

}  // namespace postern::host
