#include "ha/rotation/ca_transition.h"

#include "net/pki/trust.h"

namespace postern::rotation {
namespace {

using pki::Certificate;
using pki::Chain;

constexpr std::array<std::pair<const char*, std::string_view>, 3> kOwnAuthorities{
    {{"ServerCA", "server-ca"},
     {"ClientCA", "client-ca"},
     {"RequestHeaderCA", "request-header-ca"}}};
constexpr size_t kMostInBundle = 16;
constexpr size_t kMostBridges = 3;

bool holds(const Chain& chain, const Certificate& wanted) {
  return std::ranges::count(chain, wanted.der(), &Certificate::der) > 0;
}

bool haveOneKey(const Certificate& one, const Certificate& other) {
  return one.keyFingerprint() == other.keyFingerprint();
}

Chain joined(Chain first, const Chain& more) {
  for (const Certificate& one : more) {
    if (!holds(first, one)) first.push_back(one);
  }
  return first;
}

// As k3s does.
Result<> vetAgainstOld(const Chain& given, const pki::Authority& old) {
  if (given.size() < 2) {
    return fail(Fault::Invalid,
                "the bundle holds a single certificate, and should include its root or "
                "intermediate CAs; --force takes it as it is");
  }
  // A self-signed twin of a cross-signed certificate would end the search too early.
  Chain chain = joined(given, old.bundle());
  chain.erase(
      std::remove_if(chain.begin() + 1, chain.end(), std::mem_fn(&Certificate::isSelfSigned)),
      chain.end());
  if (pki::Trust(old.bundle()).verify(chain, pki::Usage::Any)) return {};
  return fail(Fault::Invalid,
              "its first certificate does not lead to an old root; cross-sign it, or give --force");
}

// From the signer to its own root, with nothing that the retiring key has or has signed.
Chain pathOfSigner(const pki::Authority& signer, const Certificate* retiring) {
  const Chain& given = signer.bundle();
  Chain path{given.front()};
  while (!path.back().isSelfSigned()) {
    const Certificate* issuer = nullptr;
    for (const Certificate& one : given) {
      const bool isRetiring = retiring != nullptr && haveOneKey(one, *retiring);
      if (isRetiring || holds(path, one) || !path.back().isSignedBy(one)) continue;
      if (issuer == nullptr || one.isSelfSigned()) issuer = &one;
    }
    if (issuer == nullptr) break;
    path.push_back(*issuer);
  }
  if (retiring == nullptr || !path.back().isSignedBy(*retiring)) return path;
  // Many clients take only a self-signed certificate as a root.
  const auto twin = std::ranges::find_if(given, [&](const Certificate& one) {
    return one.isSelfSigned() && haveOneKey(one, path.back());
  });
  if (twin != given.end()) {
    path.back() = *twin;
  } else if (path.size() == 1) {
    path.back() = signer.crossSign(path.back());
  }
  return path;
}

// What takes a program that trusts only the old CA to the new one.
Chain bridgesTo(const Chain& path, const Chain& given, const pki::Authority& old) {
  Chain bridges;
  if (!holds(old.bundle(), path.back()) && !path.back().isSignedBy(old.bundle().front())) {
    const auto isCrossed = [&](const Certificate& one) {
      return haveOneKey(one, path.back()) &&
             std::ranges::any_of(old.bundle(),
                                 [&](const Certificate& issuer) { return one.isSignedBy(issuer); });
    };
    const auto theirs = std::ranges::find_if(given, isCrossed);
    bridges.push_back(theirs != given.end() ? *theirs : old.crossSign(path.back()));
  }
  for (const Certificate& earlier : old.bridges()) {
    if (bridges.size() < kMostBridges) bridges.push_back(earlier);
  }
  return bridges;
}

class Change {
 public:
  Change(Secrets& secrets, const Files& given, bool force)
      : before_(secrets), secrets_(secrets), given_{given}, force_(force) {}

  Result<> apply() {
    for (const auto& [name, stem] : kOwnAuthorities) TRY(changeOwn(name));
    for (const char* name : {"ETCDServerCA", "ETCDPeerCA"}) TRY(changeEtcds(name));
    TRY(changeServiceKey());
    if (secrets_ == before_) return {};
    if (before_.state.isBorrowed) {
      return fail(Fault::Forbidden,
                  "this cluster's CAs are from --pki-dir, and only their owner may rotate them");
    }
    if (before_.state.caTransition) {
      return fail(
          Fault::Conflict,
          "another rotation is under way; `postern certificate rotate-ca --status` shows it");
    }
    secrets_.state.restarts = restarts();
    return {};
  }

 private:
  [[nodiscard]] bool isGiven(const std::string& name) const {
    return given_.files.contains(name) || given_.files.contains(name + "Key");
  }
  [[nodiscard]] bool hasChanged(const std::string& key) const {
    return secrets_.file(key) != before_.file(key);
  }

  // What is left out stays.
  [[nodiscard]] Result<pki::Authority> givenAuthority(const std::string& name) const {
    const auto either = [&](const std::string& key) {
      return (given_.files.contains(key) ? given_ : before_).file(key);
    };
    auto next = pki::Authority::fromPem(either(name), either(name + "Key"), "");
    if (!next) return next.error().as(Fault::Invalid).within("{}", name);
    if (next->bundle().size() > kMostInBundle)
      return fail(Fault::Invalid, "{}: it has more than {} certificates", name, kMostInBundle);
    if (next->bundle().front().keyId().empty())
      return fail(Fault::Invalid, "{}: it has no subject key identifier", name);
    return next;
  }

  [[nodiscard]] Result<> vet(const std::string& name, const pki::Authority& next,
                             const pki::Authority& old) const {
    const Result<> sound = force_ ? Result<>() : vetAgainstOld(next.bundle(), old);
    if (!sound) return sound.error().within("{}", name);
    return {};
  }

  Result<> changeOwn(const std::string& name) {
    if (!isGiven(name)) return {};
    TRY_ASSIGN(const pki::Authority old, before_.authority(name));
    TRY_ASSIGN(const pki::Authority next, givenAuthority(name));
    const Certificate& signer = next.bundle().front();
    const Certificate& retiring = old.bundle().front();
    if (haveOneKey(signer, retiring)) {
      if (holds(joined(old.bundle(), old.bridges()), signer)) return {};
      TRY(vet(name, next, old));
      secrets_.files[name] = pki::toPem(pathOfSigner(next, nullptr));
      return {};
    }
    TRY(vet(name, next, old));

    const Chain path = pathOfSigner(next, &retiring);
    // A token's hash is of the whole file, unless a later certificate is the first's root. So a
    // lone
    // root stands twice, and one token holds both during the rotation and after it.
    Chain bundle = path;
    if (name == "ServerCA" && path.size() == 1 && path.front().isSelfSigned())
      bundle.push_back(path.front());
    secrets_.files[name] = pki::toPem(joined(bundle, old.bundle()));
    secrets_.files[name + "Key"] = next.credential().key.privatePem();
    if (const Chain bridges = bridgesTo(path, next.bundle(), old); !bridges.empty())
      secrets_.files[name + "Bridges"] = pki::toPem(bridges);
    auto& caTransition = secrets_.state.caTransition;
    if (!caTransition) caTransition.emplace(wallNow());
    caTransition->bundles[name] = pki::toPem(bundle);
    if (name == "ClientCA") caTransition->oldLeaseKey = leaseKeyOf(old);
    return {};
  }

  // Postern only keeps these, for whoever runs etcd.
  Result<> changeEtcds(const std::string& name) {
    if (!isGiven(name)) return {};
    TRY_ASSIGN(const pki::Authority next, givenAuthority(name));
    if (next.bundlePem() == before_.file(name)) return {};
    if (const auto old = before_.authority(name)) TRY(vet(name, next, *old));
    secrets_.files[name] = next.bundlePem();
    secrets_.files[name + "Key"] = next.credential().key.privatePem();
    return {};
  }

  Result<> changeServiceKey() {
    const std::string text = given_.file("ServiceKey");
    if (text.empty()) return {};
    const auto keys = pki::Key::allInPem(text);
    if (!keys) return keys.error().within("ServiceKey");
    const auto present = pki::Key::fromPem(before_.file("ServiceKey"));
    if (!force_ && present &&
        std::ranges::count(*keys, present->fingerprint(), &pki::Key::fingerprint) == 0) {
      return fail(Fault::Invalid,
                  "ServiceKey: it lacks the present key, so every service-account token would be "
                  "refused; add that, or give --force");
    }
    secrets_.files["ServiceKey"] = text;
    return {};
  }

  [[nodiscard]] std::vector<std::string> restarts() const {
    std::vector<std::string> notes;
    if (hasChanged("ServiceKey")) {
      notes.emplace_back(
          "Restart each kube-apiserver, and then kube-controller-manager: they read service.key "
          "only at start.");
    }
    if (hasChanged("ServerCAKey")) {
      notes.emplace_back(
          "After the end, restart kube-apiserver, kube-controller-manager, kube-scheduler, each "
          "kubelet and kube-proxy, and then "
          "pods that call the API. They keep working, but trust the old server CA until then.");
    }
    if (secrets_.state.caTransition)
      notes.emplace_back(
          "Restart each k3s agent, with the token that server/agent-token now holds.");
    if (hasChanged("ETCDServerCA") || hasChanged("ETCDPeerCA")) {
      notes.emplace_back("Give etcd new certificates, and restart it and each kube-apiserver.");
    }
    return notes;
  }

  const Secrets before_;
  Secrets& secrets_;
  const Secrets given_;
  bool force_;
};

}  // namespace

Result<> beginCaTransition(Secrets& secrets, const Files& given, bool force) {
  const auto counts = [](const auto& entry) {
    const std::string& key = entry.first;
    return (key.ends_with("CA") || key.ends_with("CAKey") || key == "ServiceKey") &&
           std::ranges::count(kSharedFiles, key, &SharedFile::key) > 0;
  };
  if (std::ranges::none_of(given, counts))
    return fail(Fault::Invalid, "the payload holds no CA and no ServiceKey");
  return Change(secrets, given, force).apply();
}

Result<> beginCaTransitionToNew(Secrets& secrets, std::string_view program) {
  const auto& underWay = secrets.state.caTransition;
  if (underWay && underWay->bundles.size() == kOwnAuthorities.size()) return {};
  Files made;
  for (const auto& [name, stem] : kOwnAuthorities) {
    // With the generation, since a chain with one name twice is taken for a loop.
    const auto stamp = wallNow().time_since_epoch().count();
    const pki::Authority next = pki::Authority::create(
        fmt::format("{}-{}@{}.{}", program, stem, stamp, secrets.state.generation + 1));
    made[name] = next.bundlePem();
    made[fmt::format("{}Key", name)] = next.credential().key.privatePem();
  }
  return beginCaTransition(secrets, made, /*force=*/true);
}

void finishCaTransition(Secrets& secrets) {
  if (!secrets.state.caTransition) return;
  for (const auto& [name, pem] : secrets.state.caTransition->bundles) secrets.files[name] = pem;
  secrets.state.caTransition.reset();
}

}  // namespace postern::rotation
