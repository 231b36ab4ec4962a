#include "join/registrar.h"

#include "auth/password.h"
#include "base/encoding.h"
#include "base/log.h"
#include "base/text.h"
#include "join/rules.h"

namespace postern::join {
namespace {

constexpr size_t kMostNodes = 50'000;
constexpr size_t kMostNodeAddresses = 16;

Result<pki::Chain> issueFor(const Application& application, const Issuer& issuer) {
  TRY_ASSIGN(const pki::Key key, pki::Key::fromSigningRequest(application.signingRequest));
  const std::string& node = application.node;
  if (application.purpose == kKubeletServing) {
    // Not localhost or 127.0.0.1, as k3s adds: those are names of the server too.
    const pki::Subject subject{
        .commonName = node, .dnsNames = {node}, .addresses = application.addresses};
    return issuer.serverCa.issue(subject, pki::Usage::Server, key, issuer.lifetime);
  }
  pki::Subject subject{.commonName = "system:kube-proxy",
                       .uris = {std::string(auth::kIssuedToPrefix) + node}};
  if (application.purpose == kKubeletClient) {
    subject.commonName = std::string(auth::kNodeUserPrefix) + node;
    subject.organizations.emplace_back(auth::kNodesGroup);
  }
  return issuer.clientCa.issue(subject, pki::Usage::Client, key, issuer.lifetime);
}

const store::NodeRecord* ifStored(const store::NodeRecord& record) {
  return record.version != 0 ? &record : nullptr;
}

bool isUnclaimed(const store::NodeRecord& record) {
  return record.version == 0 || record.state == store::NodeState::Open;
}

void admit(store::NodeRecord& record) {
  record.state = store::NodeState::Admitted;
  record.joined = wallNow();
}

}  // namespace

Task<Result<std::string>> Registrar::certify(Application application) {
  const std::string& node = application.node;
  CO_TRY(table_.policy().vetNodeName(node));
  CO_TRY(vetAddresses(node, application.addresses));
  auto issue = [this, application] { return issueFor(application, issuer_); };
  CO_TRY_ASSIGN(const pki::Chain chain, co_await crypto_.run(std::move(issue)));

  bool joined = false;
  CO_TRY(co_await records_.update(node, [&](store::NodeRecord& record) -> Task<Result<>> {
    joined = isUnclaimed(record);
    CO_TRY(co_await proveHolder(record, application));
    record.addKey(std::string(application.purpose), chain.front().keyFingerprint());
    if (application.purpose == kKubeletServing) record.addresses = application.addresses;
    co_return {};
  }));
  if (joined) log::info("node {} joined", node);
  const pki::Authority& ca =
      application.purpose == kKubeletServing ? issuer_.serverCa : issuer_.clientCa;
  co_return chain.front().pem() + ca.bundlePem();
}

Task<Result<>> Registrar::proveHolder(store::NodeRecord& record, const Application& application) {
  const std::string& node = application.node;
  if (record.state == store::NodeState::Revoked) co_return fail(revokedError(node));
  const bool isItsKubelet = application.kubelet && judge(*application.kubelet, ifStored(record));

  if (application.password.empty()) {
    if (isItsKubelet && !isUnclaimed(record)) co_return {};
    co_return fail(Fault::Forbidden, "node {} has not joined, so it must send its password", node);
  }
  if (record.passwordHash.empty()) {
    if (record.version == 0) CO_TRY(co_await checkNameIsFree(node, isItsKubelet));
    if (isUnclaimed(record) || isItsKubelet) co_return co_await claim(record, application.password);
  } else {
    CO_TRY_ASSIGN(const bool matches, co_await verify(application.password, record.passwordHash));
    if (matches) co_return {};
  }
  co_return fail(Fault::Forbidden,
                 "the name {0} is taken: another machine joined under it first, with another node "
                 "password. Choose another --node-name or, if this machine replaces that one, run "
                 "`postern node replace {0}` on the server",
                 node);
}

Task<Result<>> Registrar::claim(store::NodeRecord& record, const std::string& password) {
  Result<bool> retired = false;
  if (!record.retiredPasswordHash.empty())
    retired = co_await verify(password, record.retiredPasswordHash);
  if (!retired && retired.error().fault == Fault::Busy) co_return fail(retired.error());
  if (retired.value_or(false)) {
    co_return fail(Fault::Forbidden,
                   "an administrator has ended this machine's password for node {}; to join as a "
                   "new machine, empty the agent's data directory",
                   record.name);
  }
  HelperPool& pool = auth::isCheapToHash(password) ? crypto_ : costlyHashes_;
  auto hash = [password] { return auth::hashPassword(password); };
  CO_TRY_ASSIGN(record.passwordHash, co_await pool.run(std::move(hash)));
  admit(record);
  co_return {};
}

Task<Result<bool>> Registrar::verify(std::string password, std::string hash) {
  HelperPool& pool = auth::isCheapToVerify(hash) ? crypto_ : costlyHashes_;
  return pool.run([given = std::move(password), stored = std::move(hash)] {
    return auth::verifyPassword(given, stored);
  });
}

Task<Result<>> Registrar::checkNameIsFree(const std::string& node, bool isItsKubelet) {
  if (records_.all().size() >= kMostNodes) {
    co_return fail(Fault::Forbidden, "the server is at its limit of {} nodes", kMostNodes);
  }
  CO_TRY(table_.vetNewName(node));
  // Asked of the API server, not of a cache that may lag behind it.
  CO_TRY_ASSIGN(const bool registered, co_await nodeExists(node));
  if (registered && !isItsKubelet) {
    co_return fail(Fault::Forbidden,
                   "the cluster already has a Node named {0}, and a token cannot claim it. Run the "
                   "agent there with --kubeconfig, or run `postern node replace {0}` on the server",
                   node);
  }
  // Pods reach a Service as NAME.NAMESPACE.
  const auto parts = cut(node, ".");
  if (!parts || parts->second.contains('.')) co_return {};
  CO_TRY_ASSIGN(const bool service, co_await exists(fmt::format("/api/v1/namespaces/{}/services/{}",
                                                                parts->second, parts->first)));
  if (!service) co_return {};
  co_return fail(Fault::Forbidden, "{} is the name of a Service; choose another --node-name", node);
}

Task<Result<>> Registrar::adopt(auth::ClientCertificate kubelet, std::vector<Ip> addresses) {
  const std::string node(kubelet.kubeletOf());
  CO_TRY(table_.policy().vetNodeName(node));
  CO_TRY(vetAddresses(node, addresses));
  co_return co_await records_.update(node, [&](store::NodeRecord& record) -> Task<Result<>> {
    if (isUnclaimed(record)) {
      CO_TRY_ASSIGN(const bool registered, co_await nodeExists(node));
      if (!registered && api_ != nullptr) {
        co_return fail(Fault::Unavailable, "the cluster has no Node named {} yet", node);
      }
    }
    // What k3s left has a password and no keys, and its kubelet may be adopted as any other.
    if (!record.keys.empty() || record.state != store::NodeState::Admitted ||
        !kubelet.issuedTo.empty()) {
      CO_TRY(judge(kubelet, ifStored(record)));
    }
    if (record.keys.empty()) admit(record);
    if (kubelet.issuedTo.empty()) followKubelet(record, kubelet);
    record.addresses = addresses;
    co_return {};
  });
}

Task<Result<>> Registrar::noteRenewal(auth::ClientCertificate kubelet) {
  const std::string node(kubelet.kubeletOf());
  co_return co_await records_.update(node, [&](store::NodeRecord& record) -> Task<Result<>> {
    if (record.version == 0) co_return fail(Fault::Unavailable, "node {} was just deleted", node);
    CO_TRY_ASSIGN(const Standing standing, judge(kubelet, &record));
    if (standing == Standing::Renewed) followKubelet(record, kubelet);
    co_return {};
  });
}

Task<Result<>> Registrar::reset(std::string node, store::NodeState state) {
  co_return co_await records_.update(node, [&](store::NodeRecord& record) -> Task<Result<>> {
    if (record.version == 0) {
      CO_TRY_ASSIGN(const bool registered, co_await nodeExists(node));
      if (!registered) co_return fail(Fault::NotFound, "there is no node named {}", node);
    }
    record.reset(state, wallNow());
    co_return {};
  });
}

Result<> Registrar::vetAddresses(const std::string& node, const std::vector<Ip>& addresses) const {
  if (addresses.size() > kMostNodeAddresses) {
    return fail(Fault::Invalid, "a node may claim at most {} addresses", kMostNodeAddresses);
  }
  for (const Ip& address : addresses) TRY(table_.vetAddress(node, address));
  return {};
}

Task<Result<bool>> Registrar::nodeExists(const std::string& node) {
  return exists("/api/v1/nodes/" + percentEncode(node));
}

Task<Result<bool>> Registrar::exists(std::string path) {
  if (api_ == nullptr) co_return false;
  const auto found = co_await api_->exists(std::move(path));
  if (!found) co_return found.error().as(Fault::Unavailable).within("asking the API server");
  co_return *found;
}

}  // namespace postern::join
