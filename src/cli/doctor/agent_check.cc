#include "cli/doctor/agent_check.h"

#include "agent/black_hole.h"
#include "base/text.h"
#include "cli/doctor/local_identity.h"
#include "cli/doctor/node_link.h"
#include "cli/doctor/symptoms.h"
#include "kube/status.h"
#include "net/http/date.h"
#include "net/http/http1_client.h"
#include "nodes/join/client/join_client.h"
#include "nodes/join/protocol.h"

namespace postern::doctor {
namespace {

constexpr Duration kTimeForStep = 15s;
constexpr size_t kLargestServerAnswer = size_t{1} << 20;

// The steps to one server. Each leaves what the next needs.
class ServerCheck {
 public:
  ServerCheck(Network& network, const agent::Config& config, agent::Server server)
      : network_(network), config_(config), server_(std::move(server)) {}

  Task<Report> walk() {
    std::vector<Step> steps{
        {"files", [this] { return checkFiles(); }},      {"dns", [this] { return checkDns(); }},
        {"proxy", [this] { return checkProxy(); }},      {"tcp", [this] { return checkTcp(); }},
        {"mtu", [this] { return checkMtu(); }},          {"tls", [this] { return checkTls(); }},
        {"ca-pin", [this] { return checkAuthority(); }}, {"clock", [this] { return checkClock(); }},
        {"token", [this] { return checkToken(); }},      {"name", [this] { return checkName(); }},
    };
    return Report::walk("server " + server_.url.text(), std::move(steps));
  }

  Task<Rehearsal> rehearse() {
    Rehearsal found{co_await walk()};
    found.node = node_.name;
    found.isMember = isMember_;
    found.hasOtherCluster = hasOtherCluster_;
    found.settings =
        fail(Fault::Unauthenticated, "the server takes no credential that it was shown");
    if (isMember_ || takesToken_) {
      const auto text = co_await ask({.target = "/v1-" + config_.program + "/config"});
      found.settings = text ? json::parse(*text) : fail(text.error());
    }
    co_return found;
  }

 private:
  // It blocks, but nothing else runs on this loop.
  Task<Finding> checkFiles() {
    auto found = LocalIdentity::read(config_);
    if (!found) {
      co_return broken(found.error().message,
                       "Give the options that the agent runs with, and run this as its user.");
    }
    node_ = *std::move(found);
    if (!server_.proxy) server_.proxy = node_.proxy;
    co_return sound(node_.summary);
  }

  Task<Finding> checkDns() {
    const HostPort& first = firstHop();
    const auto found =
        co_await withTimeout(kTimeForStep, "the look-up", network_.resolve(first.host));
    if (!found) {
      co_return broken(found.error().message,
                       fmt::format("Correct the name in {}, or this machine's /etc/resolv.conf.",
                                   server_.proxy ? "HTTPS_PROXY" : "--server"));
    }
    if (first.ip()) co_return skipped(first.host + " is an address");
    co_return sound(fmt::format("{} is {}", first.host, joinWith(textsOf(*found), ", ")));
  }

  Task<Finding> checkProxy() {
    if (!server_.proxy) co_return skipped("HTTPS_PROXY is not set, or NO_PROXY lists the server");
    stream_ = co_await withTimeout(kTimeForStep, "it",
                                   http::dialThrough(network_, server_.proxy, address()));
    if (stream_ || stream_.error().side == Side::Upstream)
      co_return sound(firstHop().text() + " takes a CONNECT to the server");
    const Error& error = stream_.error();
    std::string remedy = "Correct HTTPS_PROXY, or list the server in NO_PROXY.";
    if (error.side == Side::Proxy) remedy = "Have the proxy allow CONNECT to the server's port.";
    if (error.cause == Cause::ProxyWantsCredentials)
      remedy = "Put the right USER:PASSWORD@ in HTTPS_PROXY.";
    co_return broken(fmt::format("proxy {}: {}", firstHop().text(), error.message), remedy);
  }

  Task<Finding> checkTcp() {
    if (!server_.proxy) {
      stream_ = co_await withTimeout(kTimeForStep, "the dial",
                                     http::dialThrough(network_, {}, address()));
    }
    const std::string way = address().text() + (server_.proxy ? ", through the proxy" : "");
    if (stream_) co_return sound("connected to " + way);
    co_return broken(fmt::format("{}: {}", way, stream_.error().message),
                     "See that the server is running, that --server has its port, and that no "
                     "firewall is between. If this site's way out is a proxy, set HTTPS_PROXY.");
  }

  Task<Finding> checkMtu() {
    if (co_await agent::isOnLoopback(network_, server_))
      co_return skipped("the first hop is on this machine");
    const auto hole = co_await agent::findBlackHole(network_, server_);
    if (hole && !*hole) co_return sound("large packets pass");
    if (hole) network_.limitSegments((*hole)->segment);
    // The first has waited long, and has large segments.
    stream_ = co_await withTimeout(kTimeForStep, "the dial",
                                   http::dialThrough(network_, server_.proxy, address()));
    if (!hole) co_return skipped(hole.error().message);
    co_return judgeBlackHole((*hole)->describe());
  }

  Task<Finding> checkTls() {
    const auto answer = co_await withTimeout(kTimeForStep, "the handshake and /ping", ping());
    if (answer) co_return sound("the server shook hands, and answered /ping");
    co_return broken(answer.error().message,
                     "See that --server has Postern's port, and that whatever stands before it "
                     "passes TCP through.");
  }

  Task<Finding> checkAuthority() {
    std::string source = "the CA that this node holds";
    Result<> verified;
    if (node_.kubelet) verified = co_await verifyServer();
    // As the agent does, it falls back on its token if the cluster has been made anew.
    if (!node_.kubelet || (config_.token && !verified && !isOutOfDate(verified))) {
      const auto pinned = co_await join::fetchPinnedAuthorities(
          network_, server_.url, server_.proxy, config_.token.value().pin);
      if (!pinned) {
        co_return broken(pinned.error().message,
                         "Copy the token from this server again. If it is right, something before "
                         "the server ends TLS.");
      }
      source = "the CA that the token pins";
      hasOtherCluster_ = node_.kubelet.has_value();
      node_.authorities = *pinned;
      verified = co_await verifyServer();
    }
    if (isOutOfDate(verified)) outOfDate_ = verified.error().message;
    if (verified || isOutOfDate(verified))
      co_return sound("the server's certificate is from " + source);
    const std::string& cause = verified.error().message;
    co_return broken(cause, cause.contains("valid only for")
                                ? "Use one of those names, or restart the server with --tls-san " +
                                      address().host + "."
                                : "Have whatever stands before the server pass TCP through. If the "
                                  "cluster has been made anew, give its token.");
  }

  Task<Finding> checkClock() {
    Finding finding = ahead_ ? judgeClock(*ahead_, "by the date of its answer")
                             : skipped("the server does not date its answers");
    if (outOfDate_.empty()) co_return finding;
    const bool areApart = !finding.remedy.empty();
    co_return broken(areApart ? finding.detail + "; " + outOfDate_ : outOfDate_,
                     areApart ? finding.remedy
                              : "If this machine's clock is right, see `postern certificate "
                                "check` on the server.");
  }

  Task<Finding> checkToken() {
    if (node_.kubelet) {
      const auto taken = co_await ask({.target = joinPath()});
      isMember_ = taken.has_value();
      if (taken) co_return sound("the server takes the node's certificate, so it needs no token");
      const pki::Certificate leaf = node_.kubelet->chain.front();
      node_.kubelet.reset();
      if (taken.error().fault != Fault::Unauthenticated || !config_.token)
        co_return explainRefusedCertificate(taken.error(), leaf);
    }
    const auto taken = co_await ask({.target = joinPath()});
    takesToken_ = taken.has_value();
    if (taken) co_return sound("the server takes the token");
    co_return broken(taken.error().message,
                     taken.error().fault == Fault::Unauthenticated
                         ? "Copy the server's agent-token file, or run `postern token create`."
                         : "See the server's /postern/readyz, and that it has this --program.");
  }

  Task<Finding> checkName() {
    if (!node_.kubelet && !config_.token) co_return skipped("it has no credentials to ask with");
    http::Request request{.method = "POST", .target = std::string(join::kRehearsalPath)};
    if (!node_.password.empty()) {
      request.headers.add(config_.program + "-node-name", node_.name);
      request.headers.add(config_.program + "-node-password", node_.password);
    }
    request.headers.add(config_.program + "-node-ip", joinWith(textsOf(config_.addresses), ","));
    request.headers.add(join::kRehearsalKeyHeader, node_.key);
    const auto verdict = co_await ask(std::move(request));
    if (verdict) co_return sound(fmt::format("this machine may be node {}", node_.name));
    const Error& error = verdict.error();
    if (join::isWaiting(error)) {
      co_return doubtful(error.message,
                         fmt::format("Start the agent, and run `postern node approve {}` on the "
                                     "server with the key that the agent logs.",
                                     node_.name));
    }
    const bool isUnknownRoute = error.fault == Fault::NotFound ||
                                (config_.speaksRemotedialer && Symptoms(error).namesPosternsRoute);
    if (isUnknownRoute) co_return skipped("this server cannot try a name without claiming it");
    co_return broken(error.message,
                     fmt::format("Do as the message says; `postern doctor {}` on the server shows "
                                 "who has the name.",
                                 node_.name));
  }

  [[nodiscard]] const HostPort& address() const { return server_.url.authority; }
  [[nodiscard]] const HostPort& firstHop() const {
    return server_.proxy ? server_.proxy->authority : address();
  }
  [[nodiscard]] std::string joinPath() const { return "/v1-" + config_.program + "/client-ca.crt"; }
  static bool isOutOfDate(const Result<>& verified) {
    return !verified && verified.error().fault == Fault::Unavailable;
  }

  // Nothing is verified yet, so nothing secret is sent.
  Task<Result<>> ping() {
    if (!stream_) co_return fail(stream_.error());
    CO_TRY_ASSIGN(tls::Context unverified, tls::Context::forClient(std::nullopt));
    CO_TRY_ASSIGN(auto secured,
                  co_await tls::Connection::connect(*std::move(stream_), std::move(unverified),
                                                    address().host, "http/1.1"));
    http::Request request{.target = server_.url.path + "/ping", .authority = address().text()};
    CO_TRY_ASSIGN(const http::Response response,
                  co_await http::exchangeHttp1(std::move(secured), std::move(request)));
    if (const auto date = http::dateIn(response.headers)) ahead_ = wallNow() - *date;
    if (response.status == 200) co_return {};
    co_return fail(Fault::Invalid, "it speaks TLS, but is not Postern: /ping gives {}",
                   response.status);
  }

  [[nodiscard]] Result<http::Endpoint> endpoint() const {
    TRY_ASSIGN(tls::Context context, tls::Context::forClient(node_.trust(), node_.kubelet));
    return server_.reachedWith(std::move(context));
  }

  Task<Result<>> verifyServer() {
    CO_TRY_ASSIGN(http::Endpoint server, endpoint());
    CO_TRY(co_await http::connectTo(network_, std::move(server), "http/1.1"));
    co_return {};
  }

  // By the node's certificate if it has one that is taken, and otherwise by the token.
  Task<Result<std::string>> ask(http::Request request) {
    CO_TRY_ASSIGN(http::Endpoint server, endpoint());
    if (!node_.kubelet) request.headers.add("authorization", config_.token.value().authorization());
    http::Client client(network_, std::move(server));
    co_return co_await withTimeout(
        2 * kTimeForStep, "waiting for the server's answer",
        kube::bodyOfSuccess(client.send(std::move(request)), kLargestServerAnswer));
  }

  [[nodiscard]] Finding explainRefusedCertificate(const Error& error,
                                                  const pki::Certificate& leaf) const {
    if (error.fault != Fault::Unauthenticated) {
      return broken(error.message,
                    "See the server's /postern/readyz, and that it has this --program.");
    }
    if (!config_.kubeconfig.empty()) {
      return broken(error.message,
                    "Have the kubelet renew its certificate, and see that the server has this "
                    "cluster's --pki-dir.");
    }
    const bool isDated = wallNow() > leaf.notAfter() || wallNow() < leaf.notBefore();
    if (isDated && !config_.speaksRemotedialer) {
      return doubtful(error.message,
                      "Start the agent: it renews by its password, unless the node has been "
                      "revoked, replaced or deleted.");
    }
    return broken(error.message,
                  fmt::format("See `postern doctor {}` on the server. To join again, "
                              "give a token.",
                              node_.name));
  }

  Network& network_;
  const agent::Config& config_;
  agent::Server server_;
  LocalIdentity node_;
  Result<std::unique_ptr<Stream>> stream_;
  std::optional<std::chrono::seconds> ahead_;
  std::string outOfDate_;  // Why the server's certificate is, by this machine's clock.
  bool isMember_ = false;
  bool takesToken_ = false;
  bool hasOtherCluster_ = false;
};

}  // namespace

Task<std::vector<Report>> checkAgent(agent::Config config) {
  Network network;
  std::vector<Report> reports;
  for (const agent::Server& server : config.servers) {
    network.limitSegments(0);
    ServerCheck check(network, config, server);
    reports.push_back(co_await check.walk());
  }
  co_return reports;
}

Task<Rehearsal> rehearseJoin(agent::Config config) {
  Network network;
  ServerCheck check(network, config, config.servers.front());
  co_return co_await check.rehearse();
}

}  // namespace postern::doctor
