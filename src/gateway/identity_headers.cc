#include "gateway/identity_headers.h"

#include "base/text.h"

namespace postern::gateway {

void forwardIdentity(http::Request& request, const auth::Caller& caller) {
  http::Headers& headers = request.headers;
  const std::string upgrade(request.isUpgrade() ? headers.get("upgrade") : "");
  // First, or a client could have the identity dropped by naming its headers in Connection.
  headers.removeHopByHop();
  if (!upgrade.empty()) {
    headers.add("connection", "Upgrade");
    headers.add("upgrade", upgrade);
  }
  headers.removeWithPrefix("x-remote-");
  headers.remove("x-real-ip");

  std::vector<std::string> hops;
  for (const http::Header& header : headers) {
    if (header.name == "x-forwarded-for") hops.push_back(header.value);
  }
  hops.push_back(caller.peer.address.host);
  headers.set("x-forwarded-for", joinWith(hops, ", "));

  const auth::ClientCertificate* certificate = caller.certificate();
  if (certificate == nullptr) return;
  headers.remove("authorization");
  headers.add("x-remote-user", certificate->user);
  for (const std::string& group : certificate->groups) headers.add("x-remote-group", group);
  if (!certificate->uid.empty()) headers.add("x-remote-uid", certificate->uid);
  headers.add("x-remote-extra-authentication.kubernetes.io%2fcredential-id",
              "X509SHA256=" + certificate->fingerprint);
}

}  // namespace postern::gateway
