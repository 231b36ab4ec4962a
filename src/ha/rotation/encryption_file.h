#pragma once

#include "ha/rotation/secrets.h"

namespace postern::rotation {

// k3s's names for where a rotation of keys stands.
constexpr std::string_view kStart = "start";
constexpr std::string_view kPrepared = "prepare";
constexpr std::string_view kRotated = "rotate";
constexpr std::string_view kRewriting = "reencrypt_active";
constexpr std::string_view kRewritten = "reencrypt_finished";

// The API server's EncryptionConfiguration in k3s's shape, and its stage. Does no I/O.
struct EncryptionFile {
  struct Key {
    // As k3s's status has it.
    [[nodiscard]] std::string describe() const;
    bool operator==(const Key&) const = default;

    std::string provider;
    std::string name;
    std::string secret;
  };

  static EncryptionFile withNewKey(bool isEnabled);
  // Fault::NotFound if there is none.
  static Result<EncryptionFile> in(const Files& files);
  void storeIn(Files& files) const;
  bool operator==(const EncryptionFile&) const = default;

  Result<> addKey();
  void useNewestKey() { std::ranges::rotate(keys, keys.end() - 1); }
  void dropOtherKeys() { keys.resize(1); }

  std::vector<Key> keys;  // At least one. The first encrypts, if any does.
  bool isEnabled = false;
  std::string stage{kStart};
};

// As the API server's metrics have it.
std::string hashOfEncryptionFile(const Files& files);

}  // namespace postern::rotation
