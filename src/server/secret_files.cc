#include "server/secret_files.h"

#include <unistd.h>

#include <filesystem>

#include "auth/credentials/token.h"
#include "base/file_batch.h"
#include "base/log.h"
#include "ha/rotation/encryption_file.h"
#include "kube/causes.h"
#include "server/hand_edits.h"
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

Result<> draftSecrets(const Layout& layout, const Secrets& secrets, Duration lifetime,
                      const Url& ownUrl, FileBatch& files) {
  TRY_ASSIGN(rotation::Authorities authorities, secrets.authorities());
  if (linksToPkiDir(layout)) {
    TRY_ASSIGN(authorities.server, pki::Authority::load(layout.tls("server-ca")));
  } else {
    // First, so that after a crash the CAs' files still tell which certificates are the old ones'.
    TRY(StoredLeaves{layout, authorities, lifetime, ownUrl}.moveToNewSigners(files));
  }
  for (const rotation::SharedFile& shared : rotation::kSharedFiles) {
    const std::string text = secrets.file(std::string(shared.key));
    if (!text.empty() && !isBorrowed(layout, shared)) TRY(files.add(pathOf(layout, shared), text));
  }

  TRY_ASSIGN(const auto bundle, auth::PinnedBundle::of(authorities.server.bundlePem()));
  const auth::Token agents{bundle.pin, "node", secrets.passwords.agent};
  const auth::Token servers{bundle.pin, "server", secrets.passwords.server};
  TRY(files.add(layout.agentToken(), agents.text() + "\n"));
  TRY(files.add(layout.serverToken(), servers.text() + "\n"));
  TRY(draftChecksums(layout, secrets, files));
  return files.add(layout.clusterState(), secrets.state.encode());
}

Result<> removeIncoming(const Layout& layout) {
  if (::unlink(layout.incoming().c_str()) == 0 || errno == ENOENT) return {};
  return fail(Fault::Internal, "cannot delete {}: {}", layout.incoming(), describeErrno(errno));
}

// The change counts once this has succeeded, and not before.
Result<> beginInstalling(const Layout& layout, const Secrets& secrets,
                         rotation::SecretReplicator::Source source, Duration lifetime,
                         const Url& ownUrl, FileBatch& files) {
  TRY(readState(layout));
  TRY(finishInstalling(layout, lifetime));
  TRY(checkNothingIsLost(layout, secrets));
  TRY(draftSecrets(layout, secrets, lifetime, ownUrl, files));
  if (files.empty()) return {};
  std::map<std::string, std::string> copies;
  if (source == rotation::SecretReplicator::Source::AnotherServer) {
    TRY_ASSIGN(copies, copyHandEdits(layout, secrets));
  }
  Result<> stored = writeFile(layout.incoming(), json::serialize(secrets.encode("k3s")));
  if (!stored) {
    ::unlink(layout.incoming().c_str());
    return stored;
  }
  for (const auto& [path, copy] : copies) {
    log::warning(
        "{} may have been edited by hand, and another server's replaces it; it is kept as {}", path,
        copy);
  }
  return {};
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

Result<> installSecrets(const Layout& layout, const Secrets& secrets,
                        rotation::SecretReplicator::Source source, Duration lifetime,
                        const Url& ownUrl) {
  FileBatch files;
  const Result<> begun = beginInstalling(layout, secrets, source, lifetime, ownUrl, files);
  if (!begun) return nothingChanged(begun.error());
  Result<> done = files.commit();
  if (done) done = removeIncoming(layout);
  if (!done) return storedAllTheSame(done.error());
  return {};
}

Result<> finishInstalling(const Layout& layout, Duration lifetime) {
  if (!pathExists(layout.incoming())) return {};
  TRY_ASSIGN(const auto present, readState(layout));
  TRY_ASSIGN(const std::string text, readFile(layout.incoming()));
  const auto secrets = Secrets::decode(json::parse(text).value_or(nullptr));
  if (!secrets) return secrets.error().within("{}", layout.incoming());
  if (present && present->generation > secrets->state.generation) {
    log::warning("{} is older than the secrets beside it, and is dropped", layout.incoming());
    return removeIncoming(layout);
  }
  FileBatch files;
  TRY(draftSecrets(layout, *secrets, lifetime, {}, files));
  TRY(files.commit());
  log::info("finished writing generation {} of the secrets", secrets->state.generation);
  return removeIncoming(layout);
}

Result<> noteFirstSecrets(const Layout& layout, const Secrets& secrets) {
  FileBatch files;
  TRY(draftChecksums(layout, secrets, files));
  return files.commit();
}

std::unexpected<Error> nothingChanged(const Error& error) {
  return error.with(Cause::NothingChanged).within("{}", kube::kNothingChanged);
}

std::unexpected<Error> storedAllTheSame(const Error& error) {
  return error.as(Fault::Internal)
      .within("the change is stored, and takes effect as soon as this is put right");
}

}  // namespace postern::server
