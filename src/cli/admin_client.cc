#include "cli/admin_client.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>

#include "auth/router.h"
#include "kube/kubeconfig.h"
#include "kube/status.h"
#include "net/http/proxy.h"
#include "server/layout.h"
#include "tunnel/dialer.h"

namespace postern::cli {
namespace {

std::string ownKubeconfig(const Settings& settings) {
  return server::Layout(settings.text("data-dir")).kubeconfig("admin");
}

// Empty for the data directory's. kubectl's own is the last resort, unless a context is asked for.
std::string otherKubeconfig(const Settings& settings) {
  const bool hasServer = pathExists(ownKubeconfig(settings));
  // In a file that also configures the server, the kubeconfig leads to the API server.
  if (settings.given("data-dir")) return hasServer ? "" : settings.text("kubeconfig");
  if (settings.given("kubeconfig")) return settings.text("kubeconfig");
  if (hasServer && !settings.given("context")) return "";
  const char* listed = std::getenv("KUBECONFIG");
  if (listed != nullptr && *listed != '\0') return listed;
  const char* home = std::getenv("HOME");
  const std::string usual = home == nullptr ? "" : std::string(home) + "/.kube/config";
  return pathExists(usual) ? usual : "";
}

// A pipe can be read only once.
bool isPipe(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode);
}

Result<kube::Kubeconfig> loadForAdmin(const Settings& settings, const std::string& other,
                                      const std::string& context) {
  TRY_ASSIGN(auto kubeconfig,
             kube::Kubeconfig::load(other.empty() ? ownKubeconfig(settings) : other, context,
                                    kube::Plugins::Attended));
  if (settings.given("server")) {
    TRY_ASSIGN(kubeconfig.server, settings.parsed("server", parseServerUrl));
  }
  const HostPort& address = kubeconfig.server.authority;
  const bool loopback = address.host == "localhost" || address.ip().value_or(Ip()).isLoopback();
  if (!other.empty() && !loopback && !kubeconfig.proxy) {
    TRY_ASSIGN(kubeconfig.proxy, http::proxyFromEnvironment(address));
  }
  return kubeconfig;
}

Task<Result<std::unique_ptr<Stream>>> streamIn(Task<Result<http::Response>> opening) {
  CO_TRY_ASSIGN(http::Response response, co_await opening);
  co_return std::move(response.switched);
}

}  // namespace

std::vector<Option> AdminClient::options() {
  return bySubject({
      {"Finding the server",
       {dataDirOption(),
        {"kubeconfig", "An administrator's kubeconfig, in place of the data directory's"},
        contextOption(),
        {"server", "Postern's URL, if not the kubeconfig's"}}},
  });
}

bool AdminClient::usesDataDir(const Settings& settings) {
  return otherKubeconfig(settings).empty();
}

Result<kube::Kubeconfig> AdminClient::locate(const Settings& settings) {
  const std::string other = otherKubeconfig(settings);
  if (other.empty() && !pathExists(ownKubeconfig(settings))) {
    return fail(Fault::NotFound, "there is no {}; give the server's --data-dir, or a --kubeconfig",
                ownKubeconfig(settings));
  }
  // A context goes with the kubeconfig that the data directory has just won over.
  const bool isOverruled = other.empty() && settings.given("kubeconfig");
  return loadForAdmin(settings, other, isOverruled ? "" : settings.text("context"));
}

Result<std::unique_ptr<AdminClient>> AdminClient::open(const Settings& settings) {
  TRY_ASSIGN(const kube::Kubeconfig kubeconfig, locate(settings));
  return open(settings, kubeconfig);
}

Result<std::unique_ptr<AdminClient>> AdminClient::open(const Settings& settings,
                                                       const kube::Kubeconfig& kubeconfig) {
  TRY_ASSIGN(http::Endpoint endpoint, kubeconfig.endpoint());
  FreshClient::Loader loader;
  if (std::ranges::none_of(kubeconfig.files, isPipe))
    loader = std::bind_front(loadForAdmin, settings, otherKubeconfig(settings), kubeconfig.context);
  return std::make_unique<AdminClient>(std::move(endpoint), kubeconfig, std::move(loader));
}

Result<json::Value> AdminClient::callOnce(const Settings& settings, const AdminCall& call) {
  Loop loop;
  TRY_ASSIGN(const auto client, open(settings));
  auto reply = loop.run(call.make ? call.make(client->api_)
                                  : client->api_.call(call.method, call.path, call.body));
  if (reply || reply.error().fault != Fault::Unreachable) return reply;
  return reply.error().within("cannot reach the server");
}

Task<Result<std::unique_ptr<Stream>>> AdminClient::connect(HostPort target) {
  return streamIn(openStream({.method = "CONNECT", .target = target.text()}));
}

Task<Result<std::unique_ptr<Stream>>> AdminClient::inspect(std::string node) {
  return streamIn(openStream({.method = "CONNECT",
                              .target = HostPort{std::move(node), tunnel::kInspectionPort}.text(),
                              .headers = {{auth::kInspectHeader, "1"}}}));
}

Task<Result<http::Response>> AdminClient::openStream(http::Request request) {
  CO_TRY_ASSIGN(
      http::Response response,
      co_await withTimeout(45s, "waiting for the server's answer", api_.send(std::move(request))));
  if (response.switched) co_return response;
  const auto body = co_await http::readBody(response.body, http::kSmallMessage);
  co_return fail(kube::errorIn(response, body.value_or("")));
}

Task<Result<http::Response>> AdminClient::sendAside(http::Request request) {
  kube::Api api(std::bind_front(&FreshClient::sendAsIs, &client_));
  co_return co_await api.send(std::move(request));
}

}  // namespace postern::cli
