#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "base/time.h"
#include "net/pki/certificate.h"

struct x509_store_st;

namespace postern::pki {

// Agents of every version look for these words in a server's refusal.
constexpr std::string_view kUnknownSigner = "not signed by this cluster's CA";

enum class Usage : uint8_t { Client, Server, Any };

// What verifying a chain found. It holds for the same CAs, while every certificate on the way to
// them is valid.
struct Verdict {
  uint64_t anchors = 0;  // A digest.
  WallTime from;
  WallTime until;
};

// The CAs that a chain may end at. As in Go, each is an anchor even if it is not self-signed.
class Trust {
 public:
  explicit Trust(const Chain& anchors);
  static Trust ofSystem();

  [[nodiscard]] Result<> verify(const Chain& chain, Usage usage) const;
  [[nodiscard]] Result<Verdict> judge(const Chain& chain, Usage usage) const;
  // Whether judging that chain for that usage again would find the same.
  [[nodiscard]] bool upholds(const Verdict& verdict) const;
  [[nodiscard]] x509_store_st* get() const { return store_.get(); }

 private:
  std::shared_ptr<x509_store_st> store_;
  uint64_t digest_ = 0;
};

// One of OpenSSL's X509_V_ERR codes in words. Where a clock may be the cause, the fault is
// Unavailable, since waiting can mend it.
Error verifyFailure(long code, const Certificate& leaf);

}  // namespace postern::pki
