#pragma once

#include <memory>
#include <string>

#include "gateway/pod_streams/egress_dials.h"
#include "kube/request_info.h"
#include "net/http/message.h"

// Kubernetes reports success for a `logs`, `exec` or `attach` that was cut short. The code here
// makes the client fail instead. docs/reference/tunnels.md says when it can.
namespace postern::gateway::pod_streams {

// Accompanies one request on its way to an API server.
class CutDetector {
 public:
  static bool appliesTo(const kube::RequestInfo& info);

  // It may change the request. The pod's node is empty if it is not known.
  CutDetector(const kube::RequestInfo& info, http::Request& request, EgressDials& dials,
              const std::string& node);

  // Call it once.
  void watch(http::Response& response);

 private:
  bool isLog_;
  bool asksForV4_ = false;
  std::unique_ptr<EgressDials::Candidates> dials_;
};

}  // namespace postern::gateway::pod_streams
