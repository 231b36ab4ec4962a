#pragma once

#include <optional>
#include <string>
#include <vector>

#include "auth/credentials/user.h"
#include "base/json.h"
#include "net/pki/trust.h"

namespace postern::metrics_api {

// Who may say whom a request is from: an API server, by its proxy client certificate.
class AggregatorTrust {
 public:
  // From the ConfigMap in which API servers publish their --requestheader flags, which is null if
  // it is gone. They need not have Postern's CAs.
  void use(const json::Value* configMap);

  // The user that the headers name, if the connection's chain may name one.
  [[nodiscard]] Result<auth::User> authenticate(const pki::Chain& chain,
                                                const http::Headers& headers) const;

 private:
  std::optional<pki::Trust> authorities_;
  std::vector<std::string> names_;  // With none, any.
};

}  // namespace postern::metrics_api
