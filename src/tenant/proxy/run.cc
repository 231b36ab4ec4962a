#include "tenant/proxy/run.h"

#include "auth/client_trust.h"
#include "base/scope_exit.h"
#include "gateway/operations_routes.h"
#include "gateway/request_pipeline.h"
#include "gateway/tls_listener.h"
#include "kube/status.h"
#include "net/listener.h"
#include "tenant/proxy/dns_role.h"
#include "tenant/proxy/host_client.h"
#include "tenant/proxy/routes.h"
#include "tenant/proxy/serving.h"
#include "tenant/proxy/webhook.h"

namespace postern::tenant::proxy {
namespace {

constexpr Duration kTimeForWebhook = 10s;

// No node joins a tenant, so a kubelet's certificate needs no record, and no token is a join token.
Task<Result<>> vouchUntilExpiry(const auth::ClientCertificate& certificate) {
  co_return auth::checkExpiry(certificate.notAfter);
}
Task<Result<>> refuseJoin(auth::BootstrapLogin /*login*/) {
  co_return fail(Fault::Unauthenticated, "Unauthorized");
}

Result<gateway::Setup> setupFor(const Config& config) {
  TRY_ASSIGN(const auto cors, gateway::filters::Cors::allowing({}));
  gateway::Setup setup{
      .settings = config.gateway, .cors = cors, .joinPasswords = {randomSecret(), randomSecret()}};
  const auto policy = gateway::loadAuditPolicy(config.auditPolicyFile);
  if (!policy) return policy.error().within("--audit-policy-file");
  TRY(setup.openAuditLog(config.auditLog, *policy, config.auditsStrictly));
  TRY(setup.openAccessLog(config.accessLog));
  return setup;
}

tenant::Hooks hooksFor(const Config& config, const Credentials& credentials, Network& network) {
  if (!credentials.hook) return {};
  // Over HTTP/1.1, which every webhook speaks.
  kube::Api webhook(
      [client = std::make_shared<http::Client>(network, *credentials.hook)](http::Request request) {
        return client->send(std::move(request), http::Client::Connection::Own);
      });
  const std::string& path = config.hookUrl->path;
  return {std::move(webhook), path.empty() ? "/" : path,
          credentials.tenant.value().data.tenantSpec.name, config.hookKinds};
}

auth::ClientTrust trustIn(const tenant::DataDir& data) {
  auth::ClientTrust trust{pki::Trust(data.clientCa)};
  if (!data.tenantSpec.servesMetricsApi || data.frontProxyCa.empty()) return trust;
  trust.frontProxies = pki::Trust(data.frontProxyCa);
  trust.frontProxyNames = {std::string(tenant::kFrontProxyUser)};
  return trust;
}

// Where the tenant's API server reaches the proxy.
HostPort addressForApiServer(const Config& config, const tenant::TenantSpec& tenantSpec,
                             HostPort listening) {
  if (const auto ip = listening.ip(); ip && !ip->isUnspecified()) return listening;
  const HostPort& apiServer = config.apiServer.authority;
  const bool isLocal =
      apiServer.ip() ? apiServer.ip()->isMachineLocal() : apiServer.host == "localhost";
  const auto advertised = HostPort::parse(tenantSpec.advertised);
  return advertised && !isLocal ? *advertised : HostPort{"127.0.0.1", listening.port};
}

class TenantProxy {
 public:
  TenantProxy(const Config& config, Credentials credentials, gateway::Setup setup)
      : config_(config),
        credentials_(std::move(credentials)),
        tenantSpec_(keys().data.tenantSpec),
        setup_(std::move(setup)),
        trust_(trustIn(keys().data)),
        pool_(network_, {config.apiServer}, keys().access, /*logs=*/true),
        tenant_(pool_.sender()),
        forwarder_(pool_, gateway::Forwarding::FrontProxy),
        hostForSyncer_(network_, credentials_.host.value()),
        hostForCallers_(network_, credentials_.host.value()),
        hooks_(hooksFor(config, credentials_, network_)),
        syncer_(tenantSpec_, config.sync, tenant_, hostForSyncer_.api(), hooks_),
        serving_(config, tenantSpec_, credentials_, syncer_),
        clusters_{tenantSpec_, tenant::Names(tenantSpec_), config.sync, syncer_, forwarder_,
                  tenant_,     hostForCallers_.api()},
        reviewer_(pool_.sender(), uncachedReviews_),
        authorizer_(gateway::allAuthorizers(&reviewer_)),
        pipeline_(setup_, &pool_, {vouchUntilExpiry}, refuseJoin, routes()),
        listener_(
            config.gateway, *setup_.pools, trust_, [](const auto& /*certificate*/) { return true; },
            std::bind_front(&TenantProxy::serve, this)) {}

  Task<Result<>> run() {
    CO_TRY(serving_.refresh());
    CO_TRY_ASSIGN(const auto port, Listener::onTcp(config_.listen));
    TaskSet stopping;
    stopping.spawn(untilInterrupted());
    log::info("tenant {} is listening on {}", tenantSpec_.name, port->address().text());
    webhook_ = std::make_unique<Webhook>(clusters_,
                                         addressForApiServer(config_, tenantSpec_, port->address()),
                                         keys().data.serverCa.bundle());
    start();
    co_await race(stopping.untilEmpty(), acceptOn(*port));

    log::info("stopping");
    isStopping_ = true;
    stopping.spawn(untilInterrupted());
    co_await race(stopping.untilEmpty(), acceptOn(*port), pipeline_.drain().finish(),
                  sleepFor(config_.shutdownTimeout));
    co_await listener_.close();
    connections_.cancelAll();
    background_.cancelAll();
    co_return {};
  }

 private:
  [[nodiscard]] const TenantKeys& keys() const { return credentials_.tenant.value(); }

  void start() {
    background_.spawnEssential("checks the API server's health", pool_.watchHealth());
    background_.spawnEssential("renews the serving certificate", serving_.follow());
    background_.spawnEssential("reloads credentials",
                               credentials_.tenant.follow(disk_, [this](const TenantKeys& fresh) {
                                 pool_.useAccess(fresh.access);
                                 trust_ = trustIn(fresh.data);
                               }));
    background_.spawnEssential("reloads credentials",
                               credentials_.host.follow(disk_, [this](const HostAccess& fresh) {
                                 hostForSyncer_.use(fresh);
                                 hostForCallers_.use(fresh);
                               }));
    background_.spawnEssential("runs the syncer", sync());
  }

  Task<> sync() {
    co_await pool_.untilHealthy();
    co_await race(syncer_.run(), keepDnsRole(tenant_), webhook_->keepRegistered());
  }

  std::vector<auth::Route> routes() {
    using enum auth::Access;
    std::vector<auth::Route> all = gateway::operationsRoutes(
        readinessChecks(), std::bind_front(&TenantProxy::gatherMetrics, this));
    all.push_back({"GET", "/postern/debug/syncer", Administrator,
                   std::bind_front(&TenantProxy::describeSyncer, this)});
    all.push_back({"*", "/postern/*", Anyone, gateway::noSuchRoute});
    all.push_back({"*", "/*", ApiServer, std::bind_front(&TenantProxy::serveApi, this)});
    return all;
  }

  Reply serveApi(auth::Call& call) {
    // No write is to slip in before the API server has heard of the webhook.
    if (!webhook_->wasTried() && (call.request.method != "GET" || call.info.connects))
      co_await race(webhook_->untilTried(), sleepFor(kTimeForWebhook));
    co_return co_await dispatch(clusters_, authorizer_, call);
  }

  // Anyone may read their errors, and the syncer's own name things on the host.
  std::vector<gateway::ReadinessCheck> readinessChecks() {
    using gateway::requireThat;
    return {
        {"apiserver", [this] { return pool_.checkHealthy(); }},
        {"syncer",
         [this] {
           return requireThat(syncer_.checkReady() && webhook_->wasTried(),
                              "the syncer is not following both clusters, and the log says why");
         }},
        {"shutdown", [this] { return requireThat(!isStopping_, "the server is shutting down"); }},
    };
  }

  Reply describeSyncer(auth::Call& /*call*/) {
    if (!config_.servesDebugRoutes)
      co_return fail(Fault::NotFound, "debug routes are off; `tenant run --debug-routes` has them");
    json::Object state = syncer_.describe();
    if (const auto ready = syncer_.checkReady(); !ready) state["notReady"] = ready.error().message;
    co_return kube::jsonResponse(state);
  }

  Task<metrics::Report> gatherMetrics() {
    metrics::Report report;
    setup_.report(report);
    pipeline_.report(report);
    reviewer_.report(report);
    pool_.report(report);
    syncer_.report(report);
    credentials_.tenant.report(report);
    credentials_.host.report(report);
    pki::Expiries expiries = credentials_.tenant.expiries();
    expiries["serving"] = serving_.expiry();
    gateway::reportExpiries(report, expiries);
    metrics::reportProcess(report);
    co_return report;
  }

  Task<> acceptOn(Listener& listener) {
    for (;;) {
      Descriptor accepted = co_await listener.accept();
      connections_.spawn(listener_.receive(std::move(accepted), serving_.context()));
    }
  }

  Task<> serve(std::unique_ptr<Stream> connection, std::string_view protocol,
               const auth::Peer& peer) {
    const http::Handler handler = [&](http::Request& request) {
      if (webhook_->isCalledBy(request)) return webhook_->serve(peer, request);
      return pipeline_.serve(peer, request);
    };
    const Error end =
        co_await listener_.serveHttp(std::move(connection), protocol, handler, config_.http);
    log::debug("{}: {}", peer.address.text(), end.message);
  }

  const Config& config_;
  Credentials credentials_;
  const tenant::TenantSpec
      tenantSpec_;  // As it was at the start: the syncer's marks follow from it.
  gateway::Setup setup_;
  auth::ClientTrust trust_;

  Network network_;
  HelperPool disk_{"reading credentials", 1, 4};
  gateway::Pool pool_;
  kube::Api tenant_;
  gateway::Forwarder forwarder_;
  // Apart, so that a flood of logs does not hold up the syncer's watches.
  HostClient hostForSyncer_;
  HostClient hostForCallers_;
  tenant::Hooks hooks_;
  sync::Syncer syncer_;
  Serving serving_;
  Clusters clusters_;
  std::unique_ptr<Webhook> webhook_;  // Once its port is known.
  // It keeps no verdict: no API server will check again what Postern does with its own rights.
  auth::Reviewer::Shared uncachedReviews_{/*cacheLifetime=*/0s};
  auth::Reviewer reviewer_;
  auth::Authorizer authorizer_;
  gateway::RequestPipeline pipeline_;
  gateway::TlsListener listener_;

  bool isStopping_ = false;
  TaskSet background_;
  TaskSet connections_;
};

Task<Result<>> runOnLoop(const Config& config) {
  CO_TRY_ASSIGN(Credentials credentials, Credentials::load(config));
  CO_TRY_ASSIGN(gateway::Setup setup, setupFor(config));
  TenantProxy proxy(config, std::move(credentials), std::move(setup));
  co_return co_await proxy.run();
}

}  // namespace

Result<> run(const Config& config) { return Loop().run(runOnLoop(config)); }

}  // namespace postern::tenant::proxy
