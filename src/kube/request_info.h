#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace postern::kube {

// What a request asks for, as the API server reads it. Also the question put to an authorizer.
struct RequestInfo {
  // Refuses a path that two servers might read in two ways. What follows /proxy/ belongs to the
  // backend, and may hold anything.
  static Result<RequestInfo> parse(std::string_view method, std::string_view target);

  // "pods", or "pods/log".
  [[nodiscard]] std::string resourcePath() const;

  bool isResource = false;
  std::string verb;  // For a path that is no resource, the method in lower case.
  std::string path;  // Decoded.
  std::string group;
  std::string version;
  std::string inNamespace;
  std::string resource;
  std::string subresource;
  std::string name;
  std::string fieldSelector;
  std::string labelSelector;
  bool connects = false;  // It leads on to a node or a pod, where even a GET may do something.
  bool isLongRunning = false;
};

}  // namespace postern::kube
