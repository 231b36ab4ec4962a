#pragma once

#include "gateway/forwarder.h"

// A kubelet's creation of its Node. Postern may have made that Node already, and then adds what the
// kubelet asks for. With --admission checks it always makes it, or the Node could take pods before
// it is tainted.
namespace postern::gateway {

// Both may be called from any loop.
struct NodeCreation {
  // Sees to it that a kubelet's Node exists, or is about to be forgotten. `needsRecord` if Postern
  // issued the kubelet's certificate. Empty unless Postern makes every Node.
  std::function<Task<Result<>>(std::string node, bool needsRecord)> make;
  // With the body of the kubelet's request.
  std::function<Task<Result<>>(std::string node, std::string body)> complete;
};

// Whether the call could create a Node, as a kubelet.
bool isKubeletsCreation(const auth::Call& call);

// If Postern makes the Node, this says that it exists already, and a kubelet then takes it for its
// own. Otherwise the API server answers, as it always does for `ownNode`.
Task<Result<http::Response>> answerCreation(auth::Call& call, const Forwarder& forwarder,
                                            const NodeCreation& creation, std::string_view ownNode);

}  // namespace postern::gateway
