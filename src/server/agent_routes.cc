#include "server/agent_routes.h"

#include "async/cross_loop.h"
#include "auth/authenticator.h"
#include "base/log.h"
#include "base/scope_exit.h"
#include "nodes/join/server/rules.h"
#include "routing/duplicate_agents.h"
#include "routing/registration.h"
#include "tunnel/konnectivity/server_end.h"
#include "tunnel/remotedialer/agent_end.h"
#include "tunnel/remotedialer/server_end.h"

namespace postern::server {
namespace {

namespace konnectivity = tunnel::konnectivity;

Task<http::Headers> holdRemotedialer(routing::DialDispatcher& dispatcher, std::string node,
                                     const auth::Peer& peer, Stream& link) {
  tunnel::remotedialer::ServerEnd end(link, node);
  routing::Registration registration(dispatcher.sharedDirectory(), node, end, peer);
  co_await registration.publish();
  log::info("node {} connected from {}, by remotedialer", node, peer.address.text());
  const Error why = co_await end.run();
  registration.noteEnd(why.message);
  log::info("node {} disconnected: {}", node, why.message);
  co_return {};
}

// The connection's own watch on the certificate ends the tunnel with the node's key.
Task<Result<http::Response>> acceptRemotedialer(admin::AdminContext control,
                                                const join::KeyRing& keys, auth::Call& call) {
  const auth::ClientCertificate& kubelet = *call.caller.certificate();
  const std::string node(kubelet.kubeletOf());
  call.annotate("postern/node", node);
  CO_TRY_ASSIGN(http::Response response, http::websocket::acceptUpgrade(call.request));

  // An agent that joined k3s itself has k3s's certificate, and no record.
  const store::SharedRecord record = keys.find(node);
  if (!record || record->state != store::NodeState::Admitted) {
    CO_TRY(control.dispatcher.checkReady());
    CO_TRY(co_await control.nodes.adopter.adopt(kubelet, std::nullopt));
  }
  const HostPort& from = call.caller.peer.address;
  const Result<> alone =
      co_await routing::vetNewAgent(control.dispatcher.sharedDirectory(), node, from);
  if (!alone) {
    log::warning("refused a tunnel from {}: {}", from.text(), alone.error().message);
    co_return fail(alone.error());
  }
  co_await control.nodes.claims.noteTunnel(record);
  response.takeover = std::make_unique<http::Takeover>(std::bind_front(
      holdRemotedialer, std::ref(control.dispatcher), node, std::cref(call.caller.peer)));
  co_return response;
}

Result<> vetAgent(const routing::Directory& directory, const routing::KonnectivityAgent& agent) {
  if (directory.table.isRevoked(agent.node)) return fail(join::revokedError(agent.node));
  return directory.konnectivity.checkRoomFor(agent.id);
}

Task<http::Headers> holdKonnectivity(routing::DialDispatcher& dispatcher,
                                     routing::KonnectivityAgent agent, const auth::Peer& peer,
                                     Stream& link) {
  routing::SharedDirectory& directory = dispatcher.sharedDirectory();
  const auto tellPool =
      [&](void (routing::KonnectivityAgents::*method)(const std::string&, const tunnel::Tunnel&)) {
        directory.change([method, id = agent.id, tunnel = agent.tunnel](routing::Directory& all) {
          (all.konnectivity.*method)(id, *tunnel);
        });
      };
  konnectivity::ServerEnd end(link, agent.describe(),
                              [&] { tellPool(&routing::KonnectivityAgents::noteDrain); });
  agent.tunnel = std::make_shared<tunnel::Tunnel>(end, peer.address);
  agent.tunnel->balancer = peer.balancer;
  const ScopeExit leave([&] {
    agent.tunnel->detach();
    tellPool(&routing::KonnectivityAgents::remove);
  });

  auto add = [&directory, agent]() -> Result<bool> {
    TRY(vetAgent(*directory, agent));
    const bool isFirst = !directory->konnectivity.all().contains(agent.id);
    directory.write()->konnectivity.add(agent);
    return isFirst;
  };
  const Result<bool> isFirst = co_await callOn(dispatcher.loop(), std::move(add));
  if (!isFirst) co_return konnectivity::trailersFor(fail(isFirst.error()));
  // An agent that looks for more servers connects again each second, only to leave.
  const auto note = [level =
                         *isFirst ? log::Level::Info : log::Level::Debug](const std::string& text) {
    log::write(level, "{}", fmt::make_format_args(text));
  };
  note(fmt::format("{} connected from {}, as {}", agent.describe(), peer.address.text(),
                   agent.user));
  const Error why = co_await end.run();
  note(fmt::format("{} disconnected: {}", agent.describe(), why.message));
  co_return konnectivity::trailersFor(fail(why));
}

Task<Result<http::Response>> acceptKonnectivity(const Config& config,
                                                routing::DialDispatcher& dispatcher,
                                                auth::Call& call) {
  CO_TRY_ASSIGN(routing::KonnectivityAgent agent,
                routing::KonnectivityAgent::from(call.request.headers));
  const auth::User& user = *call.caller.user;
  agent.user = user.name;
  agent.node = auth::boundNodeOf(user);

  http::Takeover hold{
      std::bind_front(holdKonnectivity, std::ref(dispatcher), agent, std::cref(call.caller.peer)),
      tunnel::kLongestSilence};
  CO_TRY_ASSIGN(http::Response response, konnectivity::acceptCall(call.request, std::move(hold)));
  CO_TRY(dispatcher.checkRecordsLoaded());
  CO_TRY(vetAgent(*dispatcher.sharedDirectory().read(), agent));
  response.headers.add("serverid", config.konnectivity.serverId);
  response.headers.add("servercount", std::to_string(config.konnectivity.serverCount));
  co_return response;
}

}  // namespace

std::vector<auth::Route> agentRoutes(const Config& config, admin::AdminContext control,
                                     const join::KeyRing& keys) {
  return {
      {"*", tunnel::remotedialer::connectPath(config.program), auth::Access::Kubelet,
       std::bind_front(acceptRemotedialer, control, std::cref(keys)), /*isTunnel=*/true},
      {"POST", std::string(konnectivity::kAgentPath), auth::Access::KonnectivityAgent,
       std::bind_front(acceptKonnectivity, std::cref(config), std::ref(control.dispatcher)),
       /*isTunnel=*/true},
  };
}

}  // namespace postern::server
