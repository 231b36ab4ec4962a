#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "net/pki/certificate.h"

namespace postern::pki {

// A chain for keeping: its certificates' DER, end to end. Parsed, it is about ten times as large.
class PackedChain {
 public:
  PackedChain() = default;
  explicit PackedChain(const Chain& chain);
  explicit PackedChain(std::string der) : der_(std::move(der)) {}

  // At least one certificate.
  [[nodiscard]] Result<Chain> unpack() const;
  // For reading its fields: it can verify nothing. OpenSSL 3.0 takes longer to decode a public key
  // than to check a signature.
  [[nodiscard]] Result<Certificate> leafWithoutKey() const;

  [[nodiscard]] bool empty() const { return der_.empty(); }
  [[nodiscard]] std::string_view der() const { return der_; }

 private:
  std::string der_;
};

}  // namespace postern::pki
