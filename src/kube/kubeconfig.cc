#include "kube/kubeconfig.h"

#include "base/encoding.h"
#include "base/file.h"
#include "base/text.h"
#include "kube/yaml.h"

namespace postern::kube {
namespace {

class KubeconfigReader {
 public:
  KubeconfigReader(json::Value document, std::string folder)
      : document_(std::move(document)), folder_(std::move(folder)) {}

  Result<Kubeconfig> read() {
    std::string current = json::text(document_, "/current-context");
    if (current.empty() && json::items(document_, "/contexts").size() == 1) {
      current = json::text(document_, "/contexts/0/name");
    }
    if (current.empty()) return fail(Fault::Invalid, "it has no current-context");
    TRY_ASSIGN(const json::Value context, entry("context", current));
    TRY_ASSIGN(const json::Value cluster, entry("cluster", json::text(context, "/cluster")));
    TRY_ASSIGN(const json::Value user, entry("user", json::text(context, "/user")));
    Kubeconfig config;
    TRY(readCluster(cluster, config));
    TRY(readUser(user, config));
    config.files = std::move(files_);
    return config;
  }

 private:
  Result<> readCluster(const json::Value& cluster, Kubeconfig& config) {
    TRY_ASSIGN(config.server, Url::parse(json::text(cluster, "/server")));
    if (!config.server.secure || json::text(cluster, "/insecure-skip-tls-verify") == "true") {
      return fail(Fault::Invalid, "Postern talks only to a server that it can verify over TLS");
    }
    config.serverName = json::text(cluster, "/tls-server-name");
    if (const std::string proxy = json::text(cluster, "/proxy-url"); !proxy.empty()) {
      TRY_ASSIGN(config.proxy, Url::parse(proxy));
    }
    TRY_ASSIGN(const std::string pem, material(cluster, "certificate-authority"));
    if (pem.empty()) return {};
    const auto authorities = pki::parseChain(pem);
    if (!authorities) return authorities.error().within("certificate-authority");
    config.authorities = *authorities;
    return {};
  }

  Result<> readUser(const json::Value& user, Kubeconfig& config) {
    for (const std::string key : {"exec", "auth-provider", "username", "as"}) {
      if (json::at(user, "/" + key).is_null()) continue;
      return fail(Fault::Invalid, "its user has \"{}\"; Postern takes a certificate or a token",
                  key);
    }
    TRY_ASSIGN(const std::string tokenFile, material(user, "tokenFile"));
    config.token = trim(tokenFile.empty() ? json::text(user, "/token") : tokenFile);

    TRY_ASSIGN(const std::string certificatePem, material(user, "client-certificate"));
    TRY_ASSIGN(const std::string keyPem, material(user, "client-key"));
    if (certificatePem.empty() && keyPem.empty()) return {};
    const auto chain = pki::parseChain(certificatePem);
    if (!chain) return chain.error().within("client-certificate");
    const auto key = pki::Key::fromPem(keyPem);
    if (!key) return key.error().within("client-key");
    TRY_ASSIGN(config.credential, pki::Credential::of(*chain, *key));
    return {};
  }

  [[nodiscard]] Result<json::Value> entry(std::string_view kind, const std::string& name) const {
    for (const json::Value& item : json::items(document_, fmt::format("/{}s", kind))) {
      if (json::text(item, "/name") == name) return json::at(item, fmt::format("/{}", kind));
    }
    return fail(Fault::Invalid, "it has no {} named \"{}\"", kind, printable(name));
  }

  // What KEY-data holds, or else the file that KEY names, or else nothing.
  Result<std::string> material(const json::Value& section, std::string_view key) {
    if (const std::string data = json::text(section, fmt::format("/{}-data", key)); !data.empty()) {
      const auto decoded = fromBase64(data);
      if (!decoded) return fail(Fault::Invalid, "{}-data is not base64", key);
      return *decoded;
    }
    const std::string path = json::text(section, fmt::format("/{}", key));
    if (path.empty()) return "";
    return readFile(files_.emplace_back(path.starts_with('/') ? path : folder_ + "/" + path));
  }

  json::Value document_;
  std::string folder_;
  std::vector<std::string> files_;
};

std::string quoted(const std::string& text) { return json::serialize(json::Value(text)); }

std::string render(const Url& server, std::string_view suffix, const std::string& authorities,
                   const std::string& certificate, const std::string& key) {
  return fmt::format(R"(apiVersion: v1
kind: Config
current-context: default
contexts:
- name: default
  context:
    cluster: default
    user: default
clusters:
- name: default
  cluster:
    server: {1}
    certificate-authority{0}: {2}
users:
- name: default
  user:
    client-certificate{0}: {3}
    client-key{0}: {4}
)",
                     suffix, server.text(), authorities, certificate, key);
}

}  // namespace

Result<Kubeconfig> Kubeconfig::load(const std::string& path) {
  TRY_ASSIGN(json::Value document, loadYaml(path));
  auto config = KubeconfigReader(std::move(document), parentOf(path)).read();
  if (!config) return config.error().within("{}", path);
  config->files.push_back(path);
  return config;
}

Result<http::Endpoint> Kubeconfig::endpointAs(const std::optional<pki::Credential>& user) const {
  const pki::Trust trust = authorities.empty() ? pki::Trust::ofSystem() : pki::Trust(authorities);
  TRY_ASSIGN(tls::Context context, tls::Context::forClient(trust, user));
  return http::Endpoint{server, std::move(context), serverName, proxy};
}

std::string kubeconfigHolding(const Url& server, const pki::Chain& authorities,
                              const pki::Credential& user) {
  return render(server, "-data", toBase64(pki::toPem(authorities)),
                toBase64(pki::toPem(user.chain)), toBase64(user.key.privatePem()));
}

std::string kubeconfigNaming(const Url& server, const std::string& authoritiesPath,
                             const std::string& userStem) {
  return render(server, "", quoted(authoritiesPath), quoted(userStem + ".crt"),
                quoted(userStem + ".key"));
}

}  // namespace postern::kube
