#include "tenant/sync/syncer.h"

#include "base/json_edit.h"
#include "base/log.h"
#include "tenant/sync/events.h"
#include "tenant/sync/kinds/services.h"
#include "tenant/sync/kinds/volumes.h"
#include "tenant/sync/nodes.h"
#include "tenant/sync/reconciler.h"
#include "tenant/sync/tokens.h"

namespace postern::tenant::sync {
namespace {

// Each has one request under way, so this also bounds the objects that are in memory.
constexpr size_t kWorkers = 8;
constexpr Duration kTimeForNamespace = 10s;

}  // namespace

struct Syncer::Parts {
  template <typename... Args>
  explicit Parts(Args&&... args) : context(std::forward<Args>(args)...) {}

  Reconciler reconcilerOf(ObjectType objectType) {
    const auto all = std::to_array<Translation*>(
        {pods.get(), configMaps.get(), secrets.get(), &services, endpoints.get(), claims.get()});
    static_assert(std::tuple_size_v<decltype(all)> == kCopiedTypes.size());
    return {context, namespaces, objectType, *all.at(static_cast<size_t>(objectType))};
  }

  Task<Result<>> reconcile(ObjectKey objectKey);
  void watchTenant();
  void noteControlService(const ObjectName& name, const json::Value* service);

  Context context;
  Namespaces namespaces{context};
  std::unique_ptr<Translation> pods = translationOfPods(context);
  std::unique_ptr<Translation> configMaps = translationOfMounted(context, ObjectType::ConfigMap);
  std::unique_ptr<Translation> secrets = translationOfMounted(context, ObjectType::Secret);
  Services services{context};
  std::unique_ptr<Translation> endpoints = translationOfEndpoints(context);
  std::unique_ptr<Translation> claims = translationOfClaims(context);
  std::map<std::string, std::string> nodeOfService;
  Watches ofTenant;
  Watches ofControlNamespace;
  bool isWorking = false;
};

Task<Result<>> Syncer::Parts::reconcile(ObjectKey objectKey) {
  const auto& [objectType, name] = objectKey;
  switch (objectType) {
    case ObjectType::Namespace: co_return co_await namespaces.reconcile(name.name);
    case ObjectType::Node: co_return co_await reconcileNode(context, name.name);
    case ObjectType::Token: co_return co_await reconcileTokens(context, name);
    case ObjectType::Event: co_return co_await reconcileEvent(context, name);
    default: break;
  }
  if (name == kubernetesService() && objectType == ObjectType::Service)
    co_return co_await services.reconcileKubernetes();
  if (name == kubernetesService() && objectType == ObjectType::Endpoints)
    context.queue.add({ObjectType::Service, name});
  co_return co_await reconcilerOf(objectType).reconcile(name);
}

void Syncer::Parts::watchTenant() {
  std::vector<ObjectType> objectTypes{ObjectType::Namespace, ObjectType::Node};
  objectTypes.insert(objectTypes.end(), kCopiedTypes.begin(), kCopiedTypes.end());
  for (const ObjectType objectType : objectTypes) {
    const auto note = [this, objectType](const ObjectName& name, const json::Value* object) {
      context.inventory.noteInTenant({objectType, name}, object);
    };
    const auto noteDeletion = [this, objectType](const json::Value& object) {
      if (objectType == ObjectType::Claim)
        context.deletedClaims.put(uidOf(object), true, Clock::now());
    };
    ofTenant.start(context.tenant.api(), kindOf(objectType).pathIn(""), note, "", noteDeletion);
  }
  // For their reclaim policies.
  ofTenant.start(context.tenant.api(), kube::kVolumes.pathIn(""),
                 [this](const ObjectName& /*name*/, const json::Value* volume) {
                   if (volume == nullptr) return;
                   const ObjectName claim = claimOfVolume(*volume);
                   if (!claim.name.empty()) context.queue.add({ObjectType::Claim, claim});
                 });
}

void Syncer::Parts::noteControlService(const ObjectName& name, const json::Value* service) {
  const json::Value found = service != nullptr ? *service : json::Value();
  if (name.name == tenant::kApiService) {
    context.apiService = found;
    context.addressesChanged.notify();
    context.queue.add({ObjectType::Service, kubernetesService()});
  } else if (name.name == tenant::kDnsService) {
    context.dnsAddress = json::text(found, "/spec/clusterIP");
  } else {
    if (const auto before = nodeOfService.extract(name.name))
      context.queue.add({ObjectType::Node, {"", before.mapped()}});
    const std::string node = kube::annotationOf(found, tenant::kNodeAnnotation);
    if (!node.empty()) context.queue.add({ObjectType::Node, {"", nodeOfService[name.name] = node}});
  }
}

Syncer::Syncer(const tenant::TenantSpec& tenantSpec, Settings settings, kube::Api& tenant,
               kube::Api& host, tenant::Hooks& hooks)
    : parts_(std::make_unique<Parts>(tenantSpec, std::move(settings), tenant, host, hooks)) {}

Syncer::~Syncer() = default;

Task<> Syncer::run() {
  Parts& parts = *parts_;
  Context& context = parts.context;
  parts.watchTenant();
  parts.ofControlNamespace.start(context.host.api(),
                                 kube::kServices.pathIn(context.tenantSpec.controlNamespace),
                                 std::bind_front(&Parts::noteControlService, &parts));
  // Nothing may look unused, or orphaned, only because its user has not been listed yet.
  co_await parts.ofTenant.untilListed();
  co_await parts.ofControlNamespace.untilListed();
  co_await parts.namespaces.start();
  parts.isWorking = true;
  log::info("syncing tenant {}", context.tenantSpec.name);
  co_await context.queue.run(std::bind_front(&Parts::reconcile, &parts), kWorkers);
}

Result<> Syncer::checkReady() const {
  if (const auto current = parts_->ofTenant.checkCurrent(); !current)
    return current.error().within("in the tenant");
  Result<> current = parts_->ofControlNamespace.checkCurrent();
  // One new namespace of many must not take the tenant's API out of service.
  if (current && !(parts_->isWorking && parts_->context.tenantSpec.isMultiNamespace))
    current = parts_->namespaces.checkCurrent();
  if (!current) return current.error().within("on the host");
  if (parts_->isWorking) return {};
  return fail(Fault::Unavailable, "the syncer is starting");
}

const tenant::Owner* Syncer::ownerOf(kube::Kind kind, const ObjectName& onHost) const {
  const auto objectType = copiedTypeNamed(kind.name);
  const auto* copy =
      objectType ? parts_->context.inventory.findOnHost({*objectType, onHost}) : nullptr;
  return copy != nullptr && copy->owner ? &*copy->owner : nullptr;
}

const std::map<std::string, std::optional<Ip>>& Syncer::nodes() const {
  return parts_->context.nodes;
}

const json::Value& Syncer::apiService() const { return parts_->context.apiService; }

Signal& Syncer::addressesChanged() { return parts_->context.addressesChanged; }

Task<Result<json::Value>> Syncer::reserveService(json::Value service) {
  Pair pair{kube::nameOf(service), std::move(service)};
  if (pair.name == kubernetesService()) co_return std::move(pair.object);
  if (!parts_->isWorking) co_return fail(Fault::Unavailable, "the syncer is starting");
  CO_TRY(parts_->services.hold(pair.name));
  Reconciler reconciler = parts_->reconcilerOf(ObjectType::Service);
  Result<> outcome = co_await reconciler.findCopy(pair);
  // In multi-namespace mode, a namespace's first copy waits for the namespace.
  for (const auto until = Clock::now() + kTimeForNamespace;
       !outcome && outcome.error().fault == Fault::Unavailable && Clock::now() < until;) {
    co_await sleepFor(50ms);
    outcome = co_await reconciler.findCopy(pair);
  }
  if (outcome) outcome = co_await parts_->services.clearAwayUnfit(pair);
  if (outcome) outcome = co_await reconciler.copyDown(pair, /*mayRelax=*/false);
  if (!outcome) {
    releaseService(pair.name);
    co_return fail(outcome.error());
  }
  takeAllocations(json::at(pair.copy, "/spec"), pair.object.at("spec"));
  co_return std::move(pair.object);
}

void Syncer::releaseService(const ObjectName& service) { parts_->services.release(service); }

json::Object Syncer::describe() const {
  json::Object copies;
  for (const ObjectType objectType : kCopiedTypes)
    copies[kindOf(objectType).plural] = parts_->context.inventory.countOnHost(objectType);
  return {{"onHost", std::move(copies)},
          {"nodes", nodes().size()},
          {"queue", parts_->context.queue.describe()}};
}

void Syncer::report(metrics::Report& report) const {
  parts_->context.queue.report(report);
  for (const ObjectType objectType : kCopiedTypes) {
    report.gauge({"postern_sync_host_objects", "Objects in the tenant's host namespaces."},
                 {{"kind", nameOf(objectType)}}, parts_->context.inventory.countOnHost(objectType));
  }
}

}  // namespace postern::tenant::sync
