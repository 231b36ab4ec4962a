#include "tunnel/ssh/client_key.h"

#include "base/file.h"
#include "base/log.h"
#include "tunnel/ssh/public_key.h"

namespace postern::tunnel::ssh {
namespace {

// The length of an RSA key's public text, at 2,048 bits.
constexpr size_t kShortestRsaText = 380;

ClientKey owning(ssh_key key) { return {{key, ssh_key_free}, publicText(key)}; }

Result<ClientKey> createKey(const std::string& path) {
  ssh_key made = nullptr;
  if (ssh_pki_generate(SSH_KEYTYPE_ED25519, 0, &made) != SSH_OK) {
    return fail(Fault::Internal, "libssh cannot make an Ed25519 key");
  }
  ClientKey key = owning(made);
  char* exported = nullptr;
  if (ssh_pki_export_privkey_base64(made, nullptr, nullptr, nullptr, &exported) != SSH_OK) {
    return fail(Fault::Internal, "libssh cannot write an Ed25519 key");
  }
  const std::unique_ptr<char, void (*)(char*)> text(exported, ssh_string_free_char);
  // The private key comes last, so that a crash cannot leave it beside another key's public half.
  TRY(writeFile(path + ".pub", key.publicText + "\n"));
  TRY(writeFile(path, text.get()));
  return key;
}

}  // namespace

Result<ClientKey> ClientKey::loadOrCreate(const std::string& path) {
  if (!pathExists(path)) return createKey(path);

  TRY_ASSIGN(const std::string text, readFile(path));
  // With no callback, OpenSSL would ask the terminal for a passphrase.
  const auto noPassphrase = [](const char*, char*, size_t, int, int, void*) { return -1; };
  ssh_key read = nullptr;
  if (ssh_pki_import_privkey_base64(text.c_str(), nullptr, noPassphrase, nullptr, &read) !=
      SSH_OK) {
    return fail(Fault::Invalid, "{} is not a private key with no passphrase", path);
  }
  ClientKey loaded = owning(read);
  const ssh_keytypes_e type = ssh_key_type(read);
  if (type == SSH_KEYTYPE_DSS ||
      (type == SSH_KEYTYPE_RSA && loaded.publicText.size() < kShortestRsaText)) {
    return fail(Fault::Invalid, "{} is too weak: use Ed25519, ECDSA, or RSA of 2,048 bits or more",
                path);
  }
  if (!pathExists(path + ".pub")) {
    // It is only for people, and the folder may be a mounted Secret.
    const Result<> written = writeFile(path + ".pub", loaded.publicText + "\n");
    if (!written) log::warning("{}", written.error().message);
  }
  return loaded;
}

}  // namespace postern::tunnel::ssh
