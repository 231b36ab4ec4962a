#pragma once

// Glue for the .cc files that call OpenSSL. No other header includes this one.

#include <openssl/bio.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/crypto.h"

namespace postern::pki {

template <typename T>
std::unique_ptr<T, void (*)(T*)> own(T* object, void (*release)(T*)) {
  return {object, release};
}

// For calls that fail only when memory runs out or the library is broken.
inline void require(bool succeeded) {
  if (!succeeded) throw std::runtime_error("OpenSSL failed: " + opensslReason());
}

inline auto readerOf(std::string_view text) {
  return own(BIO_new_mem_buf(text.empty() ? "" : text.data(), static_cast<int>(text.size())),
             BIO_free_all);
}

// A certificate and a key both start as an ASN.1 sequence.
inline bool looksLikeDer(std::string_view text) {
  return text.starts_with('\x30') && !text.contains("-----BEGIN");
}

// What `write(BIO*)` writes.
template <typename Write>
std::string written(Write write) {
  const auto buffer = own(BIO_new(BIO_s_mem()), BIO_free_all);
  require(write(buffer.get()) == 1);
  char* data = nullptr;
  const long size = BIO_get_mem_data(buffer.get(), &data);
  return {data, static_cast<size_t>(size)};
}

// What one of the i2d functions makes of an object.
template <typename T>
std::string derOf(const T* object, int (*encode)(const T*, unsigned char**)) {
  const int size = encode(object, nullptr);
  require(size > 0);
  std::string der(static_cast<size_t>(size), '\0');
  uint8_t* cursor = asOctets(der.data());
  encode(object, &cursor);
  return der;
}

}  // namespace postern::pki
