#include "cli/doctor/node_check.h"

#include <algorithm>
#include <iterator>

#include "async/concurrency.h"
#include "base/encoding.h"
#include "base/text.h"
#include "cli/doctor/api_server.h"
#include "cli/doctor/network_steps.h"
#include "cli/doctor/node_clock.h"
#include "cli/doctor/node_diagnosis.h"
#include "cli/doctor/node_link.h"
#include "cli/doctor/node_status.h"
#include "cli/doctor/symptoms.h"

namespace postern::doctor {
namespace {

constexpr Duration kTimeForKubelet = 15s;
constexpr Duration kTimeToBeReset = 2s;
constexpr Duration kTimeForHostCheck = 30s;

Task<Finding> settled(Finding (*judge)(const NodeFacts&), const NodeFacts& node) {
  co_return judge(node);
}

Task<Result<json::Value>> runHostCheck(const AdminAccess& adminAccess, const NodeFacts& node,
                                       json::Object check) {
  const json::Object request{{"checks", json::Array(1, check)}};
  CO_TRY_ASSIGN(const auto stream, co_await adminAccess.inspect(node.name));
  co_return co_await askHost(*stream, json::serialize(request));
}

// The route, the agent's rules and the far end. One real dial settles the last two.
class DialSteps {
 public:
  DialSteps(const AdminAccess& adminAccess, const NodeFacts& node)
      : adminAccess_(adminAccess),
        node_(node),
        target_{node.name, node.port.value_or(
                               static_cast<uint16_t>(json::number(node.facts, "/kubeletPort")))} {}

  Task<Finding> checkRoute() {
    if (!hasTarget()) co_return noTarget();
    const auto route =
        co_await adminAccess_.api.get("/postern/v1/routes/" + percentEncode(target_.text()));
    if (!route) co_return broken(route.error().message, "See /postern/readyz.");
    const std::string action = json::text(*route, "/action");
    const std::string reason = json::text(*route, "/reason");
    if (action == "refuse") {
      co_return broken(fmt::format("{} is refused: {}", target_.text(), reason),
                       "If the server should dial it, restart the server with the option that the "
                       "message names. A node behind NAT needs an agent.");
    }
    isDirect_ = action == "direct";
    if (const auto warnings = json::texts(node_.facts, "/routeWarnings"); !warnings.empty()) {
      co_return doubtful(
          joinWith(warnings, "; "),
          "Give each node a host name and a pod range of its own, and the server the "
          "cluster's --cluster-cidr.");
    }
    co_return sound(fmt::format("{} goes {} to {}: {}", target_.text(),
                                isDirect_ ? "directly" : "through the tunnel",
                                json::text(*route, "/address"), reason));
  }

  Task<Finding> checkRules() {
    if (!hasTarget()) co_return noTarget();
    stream_ = co_await adminAccess_.connect(target_);
    const std::string via = node_.fact("/via");
    if (isDirect_) co_return skipped("no agent carries it");
    if (via == "ssh") co_return skipped("there is no agent; the route has applied --ssh-allow");
    if (via == "konnectivity") co_return skipped("a Konnectivity agent dials whatever it is asked");
    if (via != "postern") co_return skipped("remotedialer does not report a refusal");
    if (!stream_ && Symptoms(stream_.error()).agentForbidsPort) {
      co_return broken(stream_.error().message,
                       fmt::format("Restart the agent with --allow {}.", target_.port));
    }
    if (!stream_ && stream_.error().fault != Fault::Unreachable)
      co_return skipped("the agent gave no verdict");
    co_return sound(fmt::format("its agent allows port {}", target_.port));
  }

  Task<Finding> checkDial() {
    if (!hasTarget()) co_return noTarget();
    if (!stream_) co_return failedDial(stream_.error());
    if (!node_.port) co_return co_await greetKubelet();
    const auto stream = *std::move(stream_);
    if (node_.fact("/via") == "remotedialer") {
      const auto first = co_await withTimeout(kTimeToBeReset, "it", stream->read());
      if (!first && first.error().fault != Fault::Timeout) co_return failedDial(first.error());
    }
    std::ignore = co_await stream->closeWrite();
    co_return sound(target_.text() + " took a connection");
  }

 private:
  [[nodiscard]] bool hasTarget() const { return node_.port || node_.has("/kubernetes"); }

  static Finding noTarget() {
    return skipped("with no Kubernetes there is no kubelet; give --port to try a port");
  }

  [[nodiscard]] Finding failedDial(const Error& error) const {
    const std::string detail = fmt::format("dialling {}: {}", target_.text(), error.message);
    if (Symptoms(error).needsAdministrator) {
      return broken(detail, "Use credentials that may connect to /postern/connect.");
    }
    if (isDirect_) {
      return broken(detail,
                    "If the node is behind NAT or a firewall, run `postern agent --kubeconfig` on "
                    "it. Otherwise see that the port is open.");
    }
    std::string remedy =
        node_.port ? fmt::format("See that something listens on port {} of the node's loopback.",
                                 target_.port)
                   : fmt::format("See that the kubelet is running, on port {}.", target_.port);
    const std::string via = node_.fact("/via");
    if (via == "remotedialer") remedy += " The server's log has the agent's reason.";
    if (via == "ssh") remedy += " sshd must have AllowTcpForwarding.";
    if (error.fault == Fault::Timeout)
      remedy += " The agent may also have stalled, or its link may drop large packets.";
    return broken(detail, remedy);
  }

  // Whether to trust its certificate is the API server's affair, and a later step.
  Task<Finding> greetKubelet() {
    const auto context = tls::Context::forClient(std::nullopt);
    if (!context) co_return failedDial(context.error());
    const auto secured = co_await withTimeout(
        kTimeForKubelet, "the TLS handshake",
        tls::Connection::connect(*std::move(stream_), *context, node_.name, "http/1.1"));
    if (!secured) co_return failedDial(secured.error());
    const pki::Chain chain = (*secured)->peerChain();
    std::ignore = co_await (*secured)->closeWrite();
    if (!chain.empty() && parseTime(node_.fact("/time")) > chain.front().notAfter()) {
      co_return doubtful("the kubelet answers, with a certificate that expired at " +
                             formatTime(chain.front().notAfter()),
                         "Renew its serving certificate, or restart it if that has been done.");
    }
    co_return sound(fmt::format("the kubelet shook hands on port {}", target_.port));
  }

  const AdminAccess& adminAccess_;
  const NodeFacts& node_;
  HostPort target_;
  bool isDirect_ = false;
  Result<std::unique_ptr<Stream>> stream_;
};

}  // namespace

Task<Result<json::Value>> askHost(Stream& checks, std::string request) {
  constexpr size_t kLongestAnswer = size_t{16} * 1024;
  CO_TRY(co_await checks.write(Bytes(request + "\n")));
  CO_TRY_ASSIGN(const std::string line, co_await readAll(checks, kLongestAnswer));
  co_return json::parse(line);
}

Task<Result<Report>> examineNode(AdminAccess adminAccess, std::string name,
                                 std::optional<uint16_t> port) {
  CO_TRY_ASSIGN(json::Value facts,
                co_await adminAccess.api.get(fmt::format("/postern/v1/nodes/{}/path", name)));
  const NodeFacts node{std::move(name), port, std::move(facts)};
  DialSteps dialling(adminAccess, node);
  ApiServerSteps apiServer(adminAccess.api, node);
  NetworkSteps network(adminAccess.api, node, [&](json::Object check) {
    return withTimeout(kTimeForHostCheck, "it", runHostCheck(adminAccess, node, std::move(check)));
  });
  std::vector<Step> steps{
      {"record", [&] { return settled(judgeRecord, node); }},
      {"approval", [&] { return settled(judgeApproval, node); }},
      {"certificate", [&] { return settled(judgeCertificate, node); }},
      {"clock", [&] { return checkNodeClock(adminAccess, node); }},
      {"tunnel", [&] { return settled(judgeTunnel, node); }},
      {"mtu", [&] { return checkNodeLink(adminAccess, node); }},
      {"route", [&] { return dialling.checkRoute(); }},
      {"rules", [&] { return dialling.checkRules(); }},
      {"dial", [&] { return dialling.checkDial(); }},
      {"egress", [&] { return apiServer.checkEgress(); }},
      {"request", [&] { return apiServer.checkRequest(); }},
  };
  std::ranges::move(network.steps(), std::back_inserter(steps));
  Report report = co_await Report::walk("node " + node.name, std::move(steps));
  report.node = node.name;
  if (isKnown(node)) report.diagnosis = diagnosisIn(node.facts);
  co_return report;
}

}  // namespace postern::doctor
