#include "cli/doctor/own_network.h"

#include <string>
#include <utility>

#include "cli/doctor/local_identity.h"
#include "cli/doctor/network_steps.h"
#include "nodes/approval/host/checks.h"

namespace postern::doctor {
namespace {

// It blocks, but nothing else runs on this loop.
Task<Result<json::Value>> inspectHere(json::Object check) {
  const json::Value entry = std::move(check);
  const Result<std::string> seen = host::Check(entry).run({});
  co_return json::Object{{"status", seen ? "passed" : "failed"},
                         {"detail", seen ? *seen : seen.error().message}};
}

}  // namespace

Task<std::optional<Report>> checkOwnNetwork(agent::Config config, agent::Server server) {
  // The steps to the server have reported whatever fails here.
  const auto identity = LocalIdentity::read(config);
  if (config.speaksRemotedialer || !identity || !identity->kubelet) co_return std::nullopt;
  auto context = tls::Context::forClient(identity->trust(), identity->kubelet);
  if (!context) co_return std::nullopt;
  if (!server.proxy) server.proxy = identity->proxy;

  Network network;
  kube::Api api(network, server.reachedWith(*std::move(context)));
  auto facts = co_await api.get("/postern/v1/network");
  const std::string subject = "node " + identity->name;
  if (!facts) {
    // An older server has no such route, and a node that must join again has no place in it yet.
    const Fault fault = facts.error().fault;
    if (fault == Fault::NotFound || fault == Fault::Unauthenticated) co_return std::nullopt;
    Report report{subject};
    report.lines.push_back({"pod-network", skipped("asking the server: " + facts.error().message)});
    co_return report;
  }
  const NodeFacts node{identity->name, std::nullopt, *std::move(facts)};
  if (node.fact("/podNetwork/state") == "off" && !node.has("/metricsApi")) co_return std::nullopt;
  NetworkSteps steps(api, node, inspectHere);
  co_return co_await Report::walk(subject, steps.steps());
}

}  // namespace postern::doctor
