#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace postern {

// Lower-case hex.
std::string sha256(std::string_view bytes);
// For protocols that ask for it; it resists nothing.
std::string sha1Bytes(std::string_view bytes);
// `digest` is OpenSSL's name, such as "SHA256".
std::string hmacBytes(const char* digest, std::string_view key, std::string_view bytes);

// AES-256-GCM, with a random nonce before it and the tag behind. The key has 32 bytes. It opens
// only with the same `context`, which is not secret.
std::string seal(std::string_view key, std::string_view plain, std::string_view context);
std::optional<std::string> unseal(std::string_view key, std::string_view sealed,
                                  std::string_view context);

std::string randomBytes(size_t count);

// 128 random bits in hex: a token's secret, or a node's password.
std::string randomSecret();

// Takes the same time wherever the two differ.
bool secretsEqual(std::string_view a, std::string_view b);

// The reason for OpenSSL's latest failure on this thread. Clears its error queue.
std::string opensslReason();

}  // namespace postern
