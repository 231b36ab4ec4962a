// A TLS 1.3 client for HTTP/2, with no socket of its own. It offers one cipher and one curve, so
// that every peer pays for the same cryptography.
#pragma once

#include <openssl/ssl.h>

#include <memory>
#include <string>
#include <string_view>

namespace postern::load {

class Tls {
 public:
  // `certificate` is a file that also holds the key, or is empty.
  Tls(const std::string& ca, const std::string& certificate);

  // Takes the handshake as far as it can go. True once it is complete.
  bool shakeHands();
  void encrypt(std::string_view plain);
  // What encrypt() and the protocol itself have left to send.
  std::string takeOutput();

  void addInput(std::string_view records);
  // The content of the whole records that have come in.
  std::string decrypt();

 private:
  void requireProgress(int result) const;

  std::unique_ptr<SSL, decltype(&SSL_free)> ssl_{nullptr, SSL_free};
};

}  // namespace postern::load
