// What a kubelet sends the API server as it joins, and Postern reads on the way.

#include "net/pki/signing_request.h"
#include "nodes/join/server/node_registration.h"
#include "target.h"

namespace postern::fuzz {
namespace {

bool checkNodeRegistration(std::string_view input) {
  const auto found = join::NodeRegistration::parse(input);
  if (!accepted(found)) return false;
  require(found->labelsAndTaints.vetAsKubelets().has_value());
  return true;
}

bool checkRequestsName(std::string_view input) { return accepted(pki::commonNameInRequest(input)); }

const Target kKubeletRequests(
    "kubelet-requests", eachOf<checkNodeRegistration, checkRequestsName>,
    {R"({"metadata": {"name": "a", "labels": {"b": "c"}},
  "spec": {"providerID": "d", "taints": [{"key": "e", "effect": "NoSchedule"}]}})",
     std::string("k8s\0\x12\x17\x0a\x0b\x0a\x01n\x5a\x06\x0a\x01k\x12\x01v"
                 "\x12\x08\x1a\x01p\x2a\x03\x0a\x01t",
                 29),
     R"(-----BEGIN CERTIFICATE REQUEST-----
MIGXMEsCAQAwGDEWMBQGA1UEAwwNc3lzdGVtOm5vZGU6YTAqMAUGAytlcAMhAI50
+5u0G76affalcDxeb5p8+v3WhGwI4pucf17qBHMAoAAwBQYDK2VwA0EAdCEy19bV
qmnH+GGSUSoAn3YDll8mNnJCywflN2fp04ReUbsD6Jx5U63TbYt6WQT/5Tx2m3gN
Vtm0cwiZHBW1Dg==
-----END CERTIFICATE REQUEST-----
)"});

}  // namespace
}  // namespace postern::fuzz
