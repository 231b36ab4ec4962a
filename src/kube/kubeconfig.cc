#include "kube/kubeconfig.h"

#include <algorithm>
#include <map>

#include "base/encoding.h"
#include "base/file.h"
#include "base/text.h"
#include "kube/exec_plugin.h"
#include "kube/token_text.h"
#include "kube/yaml.h"

namespace postern::kube {
namespace {

// A cluster, a user or a context, and the folder that its paths start from.
struct KubeconfigEntry {
  json::Value body;
  std::string folder;
};

class KubeconfigReader {
 public:
  // As in kubectl, the first file to give a name or a current context wins.
  Result<> add(const std::string& path) {
    TRY_ASSIGN(const json::Value document, loadYaml(path));
    if (current_.empty()) current_ = json::text(document, "/current-context");
    for (const std::string kind : {"context", "cluster", "user"}) {
      std::map<std::string, KubeconfigEntry> own;
      for (const json::Value& item : json::items(document, fmt::format("/{}s", kind))) {
        const std::string name = json::text(item, "/name");
        if (own.try_emplace(name, json::at(item, "/" + kind), parentOf(path)).second) continue;
        return fail(Fault::Invalid, "{}: two {}s are named \"{}\"", path, kind, printable(name));
      }
      entries_[kind].merge(own);
    }
    return {};
  }

  Result<Kubeconfig> read(const std::string& chosen, Plugins plugins) {
    Kubeconfig config{.context = chosen.empty() ? current_ : chosen};
    const auto& contexts = entries_["context"];
    if (config.context.empty() && contexts.size() == 1) config.context = contexts.begin()->first;
    if (config.context.empty()) {
      return fail(Fault::Invalid, "it has no current-context{}",
                  contexts.empty() ? "" : "; give --context" + namesOf("context"));
    }
    TRY_ASSIGN(const auto context, entry("context", config.context));
    TRY_ASSIGN(const auto cluster, entry("cluster", json::text(context.body, "/cluster")));
    TRY_ASSIGN(const auto user, entry("user", json::text(context.body, "/user")));
    TRY(readCluster(cluster, config));
    TRY(readUser(user, config));
    // As in kubectl, a credential that is written down goes before the plugin.
    if (config.token.empty() && !config.credential && !json::at(user.body, "/exec").is_null())
      TRY(askPlugin(user, cluster.body, plugins, config));
    config.files = std::move(files_);
    return config;
  }

 private:
  Result<> readCluster(const KubeconfigEntry& cluster, Kubeconfig& config) {
    const auto server = Url::parse(json::text(cluster.body, "/server"));
    if (!server) return server.error().within("server");
    config.server = *server;
    if (!server->secure ||
        lowerCase(json::text(cluster.body, "/insecure-skip-tls-verify")) == "true") {
      return fail(Fault::Invalid, "Postern talks only to a server that it can verify over TLS");
    }
    config.serverName = json::text(cluster.body, "/tls-server-name");
    if (const std::string text = json::text(cluster.body, "/proxy-url"); !text.empty()) {
      if (text.starts_with("socks"))
        return fail(Fault::Invalid, "proxy-url: Postern takes an http or https proxy, not SOCKS");
      const auto proxy = Url::parse(text);
      if (!proxy) return proxy.error().within("proxy-url");
      config.proxy = *proxy;
    }
    TRY_ASSIGN(const std::string pem, material(cluster, "certificate-authority"));
    if (pem.empty()) return {};
    const auto authorities = pki::parseChain(pem);
    if (!authorities) return authorities.error().within("certificate-authority");
    config.authorities = *authorities;
    return {};
  }

  Result<> readUser(const KubeconfigEntry& user, Kubeconfig& config) {
    for (const std::string key : {"auth-provider", "username", "as"}) {
      if (json::at(user.body, "/" + key).is_null()) continue;
      return fail(Fault::Invalid,
                  "its user has \"{}\"; Postern takes a certificate, a token or an exec plugin",
                  key);
    }
    TRY_ASSIGN(const std::string filed, material(user, "tokenFile"));
    TRY_ASSIGN(config.token,
               filed.empty() ? tokenAsWritten(json::text(user.body, "/token")) : bareToken(filed));
    if (config.token.empty() && !json::text(user.body, "/tokenFile").empty())
      return fail(Fault::Invalid, "its tokenFile is empty");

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

  static Result<> askPlugin(const KubeconfigEntry& user, const json::Value& cluster,
                            Plugins plugins, Kubeconfig& config) {
    if (plugins == Plugins::Refused) {
      return fail(Fault::Invalid,
                  "its user has \"exec\"; here Postern takes a certificate or a token");
    }
    ExecPlugin plugin{json::at(user.body, "/exec"), user.folder};
    plugin.isAttended = plugins == Plugins::Attended;
    for (const std::string key : {"server", "tls-server-name", "proxy-url"}) {
      if (const json::Value& value = json::at(cluster, "/" + key); !value.is_null())
        plugin.cluster[key] = value;
    }
    if (!config.authorities.empty())
      plugin.cluster["certificate-authority-data"] = toBase64(pki::toPem(config.authorities));
    for (const json::Value& item : json::items(cluster, "/extensions")) {
      if (json::text(item, "/name") == "client.authentication.k8s.io/exec")
        plugin.cluster["config"] = json::at(item, "/extension");
    }
    TRY_ASSIGN(PluginCredential answer, plugin.credential());
    config.token = std::move(answer.token);
    config.credential = std::move(answer.certificate);
    config.renewal = answer.renewal;
    return {};
  }

  std::string namesOf(const std::string& kind) {
    std::vector<std::string> names;
    for (const auto& named : entries_[kind]) names.push_back(named.first);
    return names.empty() ? "" : fmt::format(" (it has: {})", printable(joinWith(names, ", "), 300));
  }

  Result<KubeconfigEntry> entry(const std::string& kind, const std::string& name) {
    if (const auto found = entries_[kind].find(name); found != entries_[kind].end())
      return found->second;
    return fail(Fault::Invalid, "it has no {} named \"{}\"{}", kind, printable(name),
                namesOf(kind));
  }

  // What KEY-data holds, or else the file that KEY names, or else nothing.
  Result<std::string> material(const KubeconfigEntry& section, std::string_view key) {
    const std::string data = json::text(section.body, fmt::format("/{}-data", key));
    std::string path = json::text(section.body, fmt::format("/{}", key));
    if (data.empty() && !path.empty()) {
      if (!path.starts_with('/')) path = section.folder + "/" + path;
      return readFile(files_.emplace_back(path));
    }
    if (auto decoded = fromBase64(data)) return *std::move(decoded);
    return fail(Fault::Invalid, "{}-data is not base64", key);
  }

  std::string current_;
  std::map<std::string, std::map<std::string, KubeconfigEntry>> entries_;  // By kind and name.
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

Result<Kubeconfig> Kubeconfig::load(const std::string& path, const std::string& context,
                                    Plugins plugins) {
  std::vector<std::string> paths{path};
  if (!pathExists(path) && path.contains(':')) {
    const auto listed = splitList(path, ':');
    paths = {listed.begin(), listed.end()};
  }
  // A list may name files that are missing, so long as one is there.
  const bool hasAny = std::ranges::any_of(paths, pathExists);
  KubeconfigReader reader;
  for (const std::string& one : paths) {
    if (!hasAny || pathExists(one)) TRY(reader.add(one));
  }
  auto config = reader.read(context, plugins);
  if (!config) return config.error().within("{}", path);
  std::ranges::move(paths, std::back_inserter(config->files));
  return config;
}

Result<http::Endpoint> Kubeconfig::endpointAs(const std::optional<pki::Credential>& user) const {
  const pki::Trust trust = authorities.empty() ? pki::Trust::ofSystem() : pki::Trust(authorities);
  TRY_ASSIGN(tls::Context secured, tls::Context::forClient(trust, user));
  return http::Endpoint{server, std::move(secured), serverName, proxy};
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
