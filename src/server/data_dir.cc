#include "server/data_dir.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>

#include "base/crypto.h"
#include "base/file_batch.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "ha/rotation/encryption_file.h"
#include "kube/yaml.h"
#include "net/socket_address.h"
#include "server/secret_files.h"

namespace postern::server {
namespace {

using CaNames = std::array<std::string_view, 3>;
constexpr CaNames kK3sNames{"server-ca", "client-ca", "request-header-ca"};
constexpr CaNames kKubeadmNames{"ca", "ca", "front-proxy-ca"};

Result<> checkBorrowable(const std::string& stem) {
  if (pathExists(stem + ".crt") && !pathExists(stem + ".key")) {
    return fail(
        Fault::NotFound,
        "{}.key: no such file. Postern signs certificates, so an external CA's certificate "
        "is not enough. Have that CA sign an intermediate CA, and give Postern a folder with "
        "the intermediate's key, and its certificate followed by the CA's, under these names",
        stem);
  }
  TRY(pki::Authority::load(stem));
  return {};
}

// The three CAs of an existing cluster, without their extensions.
Result<std::vector<std::string>> findAuthorities(const std::string& pkiDir) {
  for (const char* below : {"", "/pki", "/tls", "/server/tls"}) {
    for (const CaNames& names : {kK3sNames, kKubeadmNames}) {
      std::vector<std::string> stems;
      for (const auto name : names) {
        stems.push_back(fmt::format("{}{}/{}", absolutePath(pkiDir), below, name));
      }
      if (!pathExists(stems.front() + ".crt")) continue;
      for (const std::string& stem : stems) TRY(checkBorrowable(stem));
      return stems;
    }
  }
  if (::access(pkiDir.c_str(), X_OK) != 0 && errno == EACCES) {
    return fail(Fault::Invalid, "cannot read {}: {}", pkiDir, describeErrno(errno));
  }
  return fail(Fault::Invalid, "{} holds neither kubeadm's ca.crt nor k3s's server-ca.crt", pkiDir);
}

template <typename T>
void sortWithoutRepeats(std::vector<T>& items) {
  std::ranges::sort(items);
  items.erase(std::ranges::unique(items).begin(), items.end());
}

}  // namespace

Result<std::string> egressSocketFor(const Config& config) {
  const Layout layout(config.dataDir);
  std::string path = json::text(kube::loadYaml(layout.egressConfig()).value_or(nullptr),
                                "/egressSelections/0/connection/transport/uds/udsName");
  // A data directory that was moved or copied takes its own socket along.
  if (path.empty() || path.ends_with(Layout("/").egressSocket())) path = layout.egressSocket();
  if (!config.egressSocket.empty()) path = absolutePath(config.egressSocket);
  const auto fits = SocketAddress::ofPath(path);
  if (!fits) return fits.error().within("--egress-socket");
  return path;
}

Result<DataDir> DataDir::open(const Config& config) {
  DataDir data(config);
  const Layout& layout = data.layout_;
  if (!config.pkiDir.empty()) {
    const auto stems = findAuthorities(config.pkiDir);
    if (!stems) return stems.error().within("--pki-dir");
    data.adoptedStems_ = *stems;
  }
  TRY(readState(layout));
  TRY(checkWritable(layout.root()));
  TRY(makeFolders(layout.tlsFolder()));
  TRY_ASSIGN(data.lock_, lockFolder(layout.tlsFolder(), true));
  TRY(finishInstalling(layout, config.certificateLifetime));

  // The links remember --pki-dir for the commands that are not given it.
  if (!data.isAdopted() && isSymlink(layout.tls("server-ca.crt"))) {
    for (const auto name : kK3sNames) {
      std::error_code ignored;
      auto target = std::filesystem::read_symlink(layout.tls(name) + ".crt", ignored);
      data.adoptedStems_.push_back(layout.tlsFolder() / target.replace_extension());
    }
  }
  for (size_t i = 0; i < kK3sNames.size(); ++i) TRY(data.loadAuthority(i, config.program));
  TRY(data.loadState(config));
  TRY(data.loadToken(layout.agentToken(), "node"));
  TRY(data.loadToken(layout.serverToken(), "server"));
  if (data.tokens_[0].password == data.tokens_[1].password) {
    return fail(Fault::Invalid,
                "{} holds the server token's secret; delete it to have a new one made",
                layout.agentToken());
  }
  return data;
}

Result<> DataDir::loadAuthority(size_t index, const std::string& program) {
  const std::string stem = layout_.tls(kK3sNames.at(index));
  // The server token is written last: with it, a missing CA was lost and must not be made anew.
  const bool expected = pathExists(stem + ".crt") || pathExists(layout_.serverToken());
  if (!expected && !isAdopted()) {
    const pki::Authority& made = authorities_.emplace_back(pki::Authority::create(fmt::format(
        "{}-{}@{}", program, kK3sNames.at(index), wallNow().time_since_epoch().count())));
    stage(stem + ".key", made.credential().key.privatePem());
    stage(stem + ".crt", made.bundlePem());
    return {};
  }
  TRY_ASSIGN(pki::Authority authority,
             pki::Authority::load(expected ? stem : adoptedStems_[index]));
  if (!expected) {
    for (const char* extension : {".key", ".crt"}) {
      stagedLinks_.emplace_back(stem + extension, adoptedStems_[index] + extension);
    }
  } else if (isAdopted()) {
    TRY_ASSIGN(const pki::Authority wanted, pki::Authority::load(adoptedStems_[index]));
    if (wanted.bundlePem() != authority.bundlePem()) {
      return fail(
          Fault::Invalid,
          "{}.crt is not the CA in --pki-dir: this data directory belongs to another cluster",
          stem);
    }
  }
  authorities_.push_back(std::move(authority));
  return {};
}

Result<> DataDir::loadState(const Config& config) {
  TRY_ASSIGN(const auto stored, readState(layout_));

  const bool isNew =
      !pathExists(layout_.serverToken()) && !pathExists(layout_.tls("client-ca.crt"));
  if (!stored && !isNew && pathExists(layout_.datastore()) && !config.joinUrl) {
    return fail(Fault::NotFound,
                "{} is gone, and with it any rotation that was under way; restore it, or take it "
                "from another server with --server, or delete {} to go on without it",
                layout_.clusterState(), layout_.datastore());
  }
  // Elsewhere an API server may be running that could not read what another has encrypted.
  const bool hasRun = (stored && !isNew) || pathExists(layout_.serverToken()) || isAdopted();
  hasEncryption_ = pathExists(layout_.encryptionConfig());
  // Before the state, or a crash between the two would leave a cluster that is no longer new.
  if (!hasEncryption_ && config.encryptsSecrets && !hasRun) stageEncryption();

  if (stored && !isNew) {
    state_ = *stored;
  } else {
    state_ = {.changed = wallNow(),
              .cluster = rotation::clusterOf(clientCa()),
              .isBorrowed = isAdopted()};
    stage(layout_.clusterState(), state_.encode());
  }
  return {};
}

void DataDir::stageEncryption() {
  rotation::Files files;
  rotation::EncryptionFile::withNewKey(/*isEnabled=*/true).storeIn(files);
  for (const auto& [key, path] : rotation::kSharedFiles) {
    if (auto file = files.extract(std::string(key)))
      stage(fmt::format("{}/{}", layout_.root(), path), std::move(file.mapped()));
  }
  hasEncryption_ = true;
}

Result<> DataDir::loadToken(const std::string& path, const std::string& user) {
  TRY_ASSIGN(const auto bundle, auth::PinnedBundle::of(serverCa().bundlePem()));
  auth::Token token{bundle.pin, user, randomSecret()};
  if (pathExists(path)) {
    const auto stored = auth::Token::load(path);
    if (!stored && stored.error().fault != Fault::Invalid) return fail(stored.error());
    if (!stored || stored->password.size() < token.password.size()) {
      return fail(Fault::Invalid, "{} is damaged; restore it, or delete it to have a new one made",
                  path);
    }
    token.password = stored->password;
  } else if (pathExists(layout_.datastore())) {
    log::warning("{} is gone, so a new token is made, and the old one is refused", path);
  }
  stage(path, token.text() + "\n");
  tokens_.push_back(std::move(token));
  return {};
}

Result<pki::Credential> DataDir::leaf(std::string_view name, const pki::Authority& issuer,
                                      const pki::Subject& subject, pki::Usage usage) {
  const std::string stem = layout_.tls(name);
  // The key is kept, so that the pair on disk matches at every moment.
  TRY_ASSIGN(const pki::Key key,
             pathExists(stem + ".key") ? pki::Key::load(stem + ".key") : pki::Key::generate());
  if (pathExists(stem + ".crt")) {
    TRY_ASSIGN(const pki::Chain chain, pki::loadChain(stem + ".crt"));
    const pki::Certificate& present = chain.front();
    if (present.belongsTo(key) && present.subject() == subject && !present.wantsRenewal() &&
        pki::Trust(issuer.bundle()).verify(chain, usage)) {
      return pki::Credential{chain, key};
    }
  }
  pki::Credential credential{issuer.issue(subject, usage, key, lifetime_), key};
  stage(stem + ".key", key.privatePem());
  stage(stem + ".crt", pki::toPem(credential.chain));
  return credential;
}

void DataDir::stage(std::string path, std::string text) {
  stagedFiles_.emplace_back(std::move(path), std::move(text));
}

void DataDir::stageEgressConfig(const std::string& socketPath) {
  stage(layout_.egressConfig(), fmt::format(R"(apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection:
    proxyProtocol: HTTPConnect
    transport:
      uds:
        udsName: {}
)",
                                            json::serialize(json::Value(socketPath))));
}

Result<> DataDir::commit() {
  for (const auto& file : stagedFiles_) TRY(checkWritable(parentOf(file.first)));
  removeAbandonedDrafts(layout_.tlsFolder());
  removeAbandonedDrafts(parentOf(layout_.database()));
  FileBatch files;
  for (const auto& [path, text] : std::exchange(stagedFiles_, {})) TRY(files.add(path, text));
  for (const auto& [link, target] : std::exchange(stagedLinks_, {})) {
    std::error_code problem;
    std::filesystem::remove(link, problem);
    std::filesystem::create_symlink(target, link, problem);
    if (problem)
      return fail(Fault::Internal, "cannot link {}: {}", link, describeErrno(problem.value()));
  }
  return files.commit();
}

std::string DataDir::frontProxyCaFile() const {
  return (isAdopted() ? adoptedStems_.back() : layout_.tls(kK3sNames.back())) + ".crt";
}

std::string DataDir::frontProxyUser() const {
  const bool kubeadm = isAdopted() && adoptedStems_.back().ends_with(kKubeadmNames.back());
  return kubeadm ? "front-proxy-client" : "system:auth-proxy";
}

pki::Subject DataDir::servingSubject(const Config& config) const {
  pki::Subject subject{.commonName = "postern", .addresses = interfaceAddresses()};
  std::vector<std::string> hosts{"localhost",
                                 "127.0.0.1",
                                 "::1",
                                 "kubernetes",
                                 "kubernetes.default",
                                 "kubernetes.default.svc",
                                 "kubernetes.default.svc." + config.policy.clusterDomain,
                                 config.listen.host};
  hosts.insert(hosts.end(), config.tlsNames.begin(), config.tlsNames.end());
  for (const Url& url : config.apiServers) hosts.push_back(url.authority.host);
  if (config.advertiseAddress) hosts.push_back(config.advertiseAddress->text());
  if (config.peerAddress) hosts.push_back(config.peerAddress->host);
  for (const Cidr& range : config.policy.serviceRanges) hosts.push_back(range.firstHost().text());

  // Whatever the API server answers to, clients may ask of Postern, and no node may claim.
  const std::string folder = isAdopted() ? parentOf(adoptedStems_.front()) : layout_.tlsFolder();
  for (const char* file : {"/apiserver.crt", "/serving-kube-apiserver.crt"}) {
    const auto chain = pki::loadChain(folder + file);
    if (!chain) continue;
    const pki::Subject theirs = chain->front().subject();
    hosts.insert(hosts.end(), theirs.dnsNames.begin(), theirs.dnsNames.end());
    for (const Ip& address : theirs.addresses) hosts.push_back(address.text());
  }

  for (const std::string& host : hosts) {
    const auto address = Ip::parse(host);
    if (!address) subject.dnsNames.push_back(lowerCase(host));
    if (address && !address->isUnspecified()) subject.addresses.push_back(*address);
  }
  sortWithoutRepeats(subject.dnsNames);
  sortWithoutRepeats(subject.addresses);
  return subject;
}

}  // namespace postern::server
