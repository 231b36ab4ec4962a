#include "server/secret_files.h"

#include <unistd.h>

#include <filesystem>

#include "auth/token.h"
#include "rotation/encryption_file.h"
#include "server/renewal.h"

namespace postern::server {
namespace {

using rotation::Secrets;

bool linksToPkiDir(const Layout& layout) { return isSymlink(layout.tls("server-ca.crt")); }

std::string pathOf(const Layout& layout, const rotation::SharedFile& shared) {
  if (shared.key != "ServiceKey" || !linksToPkiDir(layout)) {
    return fmt::format("{}/{}", layout.root(), shared.path);
  }
  std::error_code ignored;
  const auto ca = std::filesystem::read_symlink(layout.tls("server-ca.crt"), ignored);
  return layout.tlsFolder() / ca.parent_path() / (ca.stem() == "ca" ? "sa.key" : "service.key");
}

bool isBorrowed(const Layout& layout, const rotation::SharedFile& shared) {
  return linksToPkiDir(layout) && (shared.key == "ServiceKey" || isSymlink(pathOf(layout, shared)));
}

Result<rotation::Files> readSharedFiles(const Layout& layout) {
  rotation::Files files;
  for (const rotation::SharedFile& shared : rotation::kSharedFiles) {
    const std::string path = pathOf(layout, shared);
    if (!pathExists(path)) continue;
    TRY_ASSIGN(std::string text, readFile(path));
    if (!text.empty()) files.emplace(shared.key, std::move(text));
  }
  return files;
}

Result<> checkNothingIsLost(const Layout& layout, const Secrets& next) {
  TRY_ASSIGN(const rotation::Files present, readSharedFiles(layout));
  for (const rotation::SharedFile& shared : rotation::kSharedFiles) {
    const std::string key(shared.key);
    if (!key.ends_with("CAKey") || !isBorrowed(layout, shared) || !present.contains(key)) continue;
    if (present.at(key) == next.file(key)) continue;
    return fail(Fault::Conflict, "the cluster's {} is not the one in --pki-dir", key);
  }

  const std::string hash = rotation::hashOfEncryptionFile(present);
  const std::string nextHash = rotation::hashOfEncryptionFile(next.files);
  if (hash.empty() || nextHash.empty() || hash == nextHash) return {};
  const auto ours = rotation::EncryptionFile::in(present);
  const auto theirs = rotation::EncryptionFile::in(next.files);
  if (ours && theirs && std::ranges::find_first_of(ours->keys, theirs->keys) != ours->keys.end())
    return {};
  return fail(Fault::Conflict, "{} {}; if no Secret needs its own keys, move it away",
              layout.encryptionConfig(),
              ours && theirs ? "has none of the cluster's keys"
                             : "is not the cluster's, and one of them is not of k3s's shape");
}

Result<> writeSecrets(const Layout& layout, const Secrets& secrets, Duration lifetime) {
  TRY_ASSIGN(const rotation::Authorities authorities, secrets.authorities());
  // First, while the CAs' files still tell which certificates are of the old ones.
  if (!linksToPkiDir(layout)) TRY(StoredLeaves{layout, authorities, lifetime}.moveToNewSigners());
  for (const rotation::SharedFile& shared : rotation::kSharedFiles) {
    const std::string text = secrets.file(std::string(shared.key));
    if (!text.empty() && !isBorrowed(layout, shared)) TRY(writeFile(pathOf(layout, shared), text));
  }

  TRY_ASSIGN(const std::string serverCa, readFile(layout.tls("server-ca.crt")));
  TRY_ASSIGN(const auto bundle, auth::PinnedBundle::of(serverCa));
  const auth::Token agents{bundle.pin, "node", secrets.passwords.agent};
  const auth::Token servers{bundle.pin, "server", secrets.passwords.server};
  TRY(writeFile(layout.agentToken(), agents.text() + "\n"));
  TRY(writeFile(layout.serverToken(), servers.text() + "\n"));
  TRY(writeFile(layout.clusterState(), secrets.state.encode()));
  if (::unlink(layout.incoming().c_str()) == 0) return {};
  return fail(Fault::Internal, "cannot delete {}: {}", layout.incoming(), describeErrno(errno));
}

}  // namespace

Result<std::optional<rotation::State>> readState(const Layout& layout) {
  if (!pathExists(layout.clusterState())) return std::nullopt;
  TRY_ASSIGN(const std::string text, readFile(layout.clusterState()));
  auto state = rotation::State::decode(text);
  if (!state) return state.error().within("{}", layout.clusterState());
  return *std::move(state);
}

Result<Secrets> readSecrets(const Layout& layout) {
  TRY_ASSIGN(auto state, readState(layout));
  if (!state) return fail(Fault::Internal, "{} is gone", layout.clusterState());
  state->isBorrowed = state->isBorrowed || linksToPkiDir(layout);
  TRY_ASSIGN(rotation::Files files, readSharedFiles(layout));
  TRY_ASSIGN(const auth::Token agents, auth::Token::load(layout.agentToken()));
  TRY_ASSIGN(const auth::Token servers, auth::Token::load(layout.serverToken()));
  return Secrets{std::move(files), {agents.password, servers.password}, *std::move(state)};
}

Result<> installSecrets(const Layout& layout, const Secrets& secrets, Duration lifetime) {
  TRY(readState(layout));
  TRY(secrets.authorities());
  TRY(checkNothingIsLost(layout, secrets));
  TRY(writeFile(layout.incoming(), json::serialize(secrets.encode("k3s"))));
  return writeSecrets(layout, secrets, lifetime);
}

Result<> finishInstalling(const Layout& layout, Duration lifetime) {
  if (!pathExists(layout.incoming())) return {};
  TRY(readState(layout));
  TRY_ASSIGN(const std::string text, readFile(layout.incoming()));
  const auto secrets = Secrets::decode(json::parse(text).value_or(nullptr));
  if (!secrets) return secrets.error().within("{}", layout.incoming());
  return writeSecrets(layout, *secrets, lifetime);
}

}  // namespace postern::server
