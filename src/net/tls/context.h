#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "net/pki/certificate.h"
#include "net/pki/trust.h"

struct ssl_ctx_st;

namespace postern::tls {

// One side's settings, for any number of connections on any loop. Cheap to copy.
class Context {
 public:
  // Takes the first of `protocols` that the client offers by ALPN. Asks for a client certificate
  // and checks only that the client holds its key: whoever trusts it must verify the chain, and
  // can then give a reason, which a failed handshake cannot.
  static Result<Context> forServer(const pki::Credential& credential,
                                   const std::vector<std::string>& protocols);
  // Has a server's clients who ask for a name in the other's certificate served by the other.
  // Call it before any connection uses this context. Earlier calls take precedence.
  void deferTo(const Context& other);

  // With no `trust`, the server is not verified.
  static Result<Context> forClient(const std::optional<pki::Trust>& trust,
                                   const std::optional<pki::Credential>& credential = {});

  [[nodiscard]] ssl_ctx_st* get() const { return context_.get(); }

 private:
  Context();
  Result<> present(const pki::Credential& credential) const;

  std::shared_ptr<ssl_ctx_st> context_;
  std::shared_ptr<std::string> protocols_;
  std::shared_ptr<std::vector<Context>> deferred_;
};

}  // namespace postern::tls
