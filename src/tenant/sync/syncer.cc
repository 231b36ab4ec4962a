#include "tenant/sync/syncer.h"

#include "base/json_edit.h"
#include "base/log.h"
#include "tenant/sync/events.h"
#include "tenant/sync/imports.h"
#include "tenant/sync/kinds/services.h"
#include "tenant/sync/kinds/volumes.h"
#include "tenant/sync/nodes.h"
#include "tenant/sync/priorities.h"
#include "tenant/sync/reconciler.h"
#include "tenant/sync/tokens.h"
#include "tenant/sync/vetting.h"

namespace postern::tenant::sync {
namespace {

// Each has one request under way, so this also bounds the objects that are in memory.
constexpr size_t kWorkers = 8;
constexpr Duration kTimeToStart = 5s;

// Null for Services, which the syncer also calls itself.
std::unique_ptr<Translation> translationOf(Context& context, ObjectType objectType) {
  switch (objectType.number) {
    case kPodType.number: return translationOfPods(context);
    case kConfigMapType.number:
    case kSecretType.number: return translationOfMounted(context, objectType);
    case kServiceType.number: return nullptr;
    case kEndpointsType.number: return translationOfEndpoints(context);
    case kClaimType.number: return translationOfClaims(context);
    case kSliceType.number: return translationOfSlices(context);
    case kPolicyType.number: return translationOfPolicies(context);
    case kBudgetType.number: return translationOfBudgets(context);
    case kIngressType.number: return translationOfIngresses(context);
    default: return translationOfExtra(context, objectType);
  }
}

// Not as a ResourceQuota, whose use the tenant's own controller would count anew for one namespace.
Task<Result<>> reportQuota(Context& context) {
  const ObjectName name = quotaReport().name;
  json::Object data;
  for (const auto& [resource, use] : context.ledger.describe()) {
    std::string key = resource;
    std::ranges::replace(key, '/', '_');
    data[key] = use;
  }
  CO_TRY_ASSIGN(json::Value present, co_await context.tenant.read(kube::kConfigMaps, name));
  if (present.is_null() && data.empty()) co_return {};
  json::Value wanted = json::filledIn(
      R"({"apiVersion": "v1", "kind": "ConfigMap", "data": "$data",
          "metadata": {"namespace": "$namespace", "name": "$name"}})",
      {{"data", std::move(data)}, {"namespace", name.inNamespace}, {"name", name.name}});
  CO_TRY(co_await context.tenant.write(kube::kConfigMaps, std::move(present), std::move(wanted)));
  co_return {};
}

}  // namespace

struct Syncer::Parts {
  template <typename... Args>
  explicit Parts(Args&&... args) : context(std::forward<Args>(args)...) {
    for (const ObjectType objectType : context.types.copied())
      translations[objectType] = translationOf(context, objectType);
  }

  Reconciler reconcilerOf(ObjectType objectType) {
    Translation* found = translations.at(objectType).get();
    return {context, namespaces, objectType, found != nullptr ? *found : services};
  }

  Task<Result<>> reconcile(ObjectKey objectKey);
  Task<Result<>> untilWorking() const;
  void watchTenant();
  void watchHost();
  void noteControlService(const ObjectName& name, const json::Value* service);

  Context context;
  Namespaces namespaces{context};
  Services services{context};
  std::map<ObjectType, std::unique_ptr<Translation>> translations;
  std::map<std::string, std::string> nodeOfService;
  Watches ofTenant;
  Watches ofHost;  // Outside the namespaces of the tenant's pods.
  Watches ofExtras;
  bool isWorking = false;
};

Task<Result<>> Syncer::Parts::reconcile(ObjectKey objectKey) {
  const auto& [objectType, name] = objectKey;
  switch (objectType.number) {
    case kNamespaceType.number: co_return co_await namespaces.reconcile(name.name);
    case kNodeType.number: co_return co_await reconcileNode(context, name.name);
    case kTokenType.number: co_return co_await reconcileTokens(context, name);
    case kEventType.number: co_return co_await reconcileEvent(context, name);
    case kPriorityType.number: co_return co_await reconcilePriority(context, name.name);
    case kQuotaType.number: co_return co_await reportQuota(context);
    default: break;
  }
  if (!translations.contains(objectType)) co_return co_await reconcileImport(context, objectKey);
  if (name == kubernetesService() && objectType == kServiceType)
    co_return co_await services.reconcileKubernetes();
  if (name == kubernetesService() && objectType == kEndpointsType)
    context.queue.add({kServiceType, name});
  co_return co_await reconcilerOf(objectType).reconcile(name);
}

Task<Result<>> Syncer::Parts::untilWorking() const {
  for (const auto until = Clock::now() + kTimeToStart; !isWorking; co_await sleepFor(20ms)) {
    if (Clock::now() > until) co_return fail(Fault::Unavailable, "the syncer is starting");
  }
  co_return {};
}

void Syncer::Parts::watchHost() {
  ofHost.start(context.host.api(), kube::kServices.pathIn(context.tenantSpec.controlNamespace),
               std::bind_front(&Parts::noteControlService, this));
  watchPriorities(context, ofHost, ofTenant);
  watchImports(context, ofHost, ofTenant, ofExtras);
  if (!context.tenantSpec.hasAllRights()) return;
  ofHost.start(context.host.api(), kube::kNodes.pathIn(""),
               std::bind_front(noteHostNode, std::ref(context)));
}

void Syncer::Parts::watchTenant() {
  std::vector<ObjectType> objectTypes = context.types.copied();
  objectTypes.insert(objectTypes.end(), {kNamespaceType, kNodeType});
  for (const ObjectType objectType : objectTypes) {
    const auto note = [this, objectType](const ObjectName& name, const json::Value* object) {
      context.inventory.noteInTenant({objectType, name}, object);
    };
    const auto noteDeletion = [this, objectType](const json::Value& object) {
      if (objectType == kClaimType) context.deletedClaims.put(uidOf(object), true, Clock::now());
    };
    (isExtra(objectType) ? ofExtras : ofTenant)
        .start(context.tenant.api(), kindOf(objectType).pathIn(""), note, watchQueryOf(objectType),
               noteDeletion);
  }
  // For their reclaim policies.
  ofTenant.start(context.tenant.api(), kube::kVolumes.pathIn(""),
                 [this](const ObjectName& /*name*/, const json::Value* volume) {
                   if (volume == nullptr) return;
                   const ObjectName claim = claimOfVolume(*volume);
                   if (!claim.name.empty()) context.queue.add({kClaimType, claim});
                 });
}

void Syncer::Parts::noteControlService(const ObjectName& name, const json::Value* service) {
  const json::Value found = service != nullptr ? *service : json::Value();
  if (name.name == tenant::kApiService) {
    context.apiService = found;
    context.addressesChanged.notify();
    context.queue.add({kServiceType, kubernetesService()});
  } else if (name.name == tenant::kDnsService) {
    context.dnsAddress = json::text(found, "/spec/clusterIP");
  } else {
    if (const auto before = nodeOfService.extract(name.name))
      context.queue.add({kNodeType, {"", before.mapped()}});
    const std::string node = kube::annotationOf(found, tenant::kNodeAnnotation);
    if (!node.empty()) context.queue.add({kNodeType, {"", nodeOfService[name.name] = node}});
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
  parts.watchHost();
  context.queue.add(quotaReport());
  // Nothing may look unused, or orphaned, only because its user has not been listed yet.
  co_await parts.ofTenant.untilListed();
  co_await parts.ofHost.untilListed();
  co_await parts.namespaces.start();
  parts.isWorking = true;
  log::info("syncing tenant {}", context.tenantSpec.name);
  co_await context.queue.run(std::bind_front(&Parts::reconcile, &parts), kWorkers);
}

Result<> Syncer::checkReady() const {
  if (const auto current = parts_->ofTenant.checkCurrent(); !current)
    return current.error().within("in the tenant");
  Result<> current = parts_->ofHost.checkCurrent();
  // One new namespace of many must not take the tenant's API out of service.
  if (current && !(parts_->isWorking && parts_->context.tenantSpec.isMultiNamespace))
    current = parts_->namespaces.checkCurrent();
  if (!current) return current.error().within("on the host");
  if (parts_->isWorking) return {};
  return fail(Fault::Unavailable, "the syncer is starting");
}

const tenant::Owner* Syncer::ownerOf(kube::Kind kind, const ObjectName& onHost) const {
  const auto objectType = parts_->context.types.findCopied(kind.group(), kind.name);
  const auto* copy =
      objectType ? parts_->context.inventory.findOnHost({*objectType, onHost}) : nullptr;
  return copy != nullptr && copy->owner ? &*copy->owner : nullptr;
}

const std::map<std::string, std::optional<Ip>>& Syncer::nodes() const {
  return parts_->context.nodes;
}

const json::Value& Syncer::apiService() const { return parts_->context.apiService; }

Signal& Syncer::addressesChanged() { return parts_->context.addressesChanged; }

std::vector<VettedResource> Syncer::vettedResources() const {
  return sync::vettedResources(parts_->context.types);
}

Task<Result<>> Syncer::vet(const Write& write) {
  if (write.resource == kube::kServices.plural && kube::nameOf(write.object) == kubernetesService())
    co_return {};
  CO_TRY(co_await parts_->untilWorking());
  co_return co_await vetWrite(parts_->context, std::bind_front(&Parts::reconcilerOf, parts_.get()),
                              write);
}

Task<Result<json::Value>> Syncer::reserveService(json::Value service) {
  Pair pair{kube::nameOf(service), std::move(service)};
  if (pair.name == kubernetesService()) co_return std::move(pair.object);
  CO_TRY(co_await parts_->untilWorking());
  CO_TRY(co_await parts_->namespaces.await(pair.name.inNamespace));
  CO_TRY(parts_->services.hold(pair.name));
  // A job for the write before could still give back the addresses that this one is told of.
  co_await parts_->context.queue.untilNotRunning({kServiceType, pair.name});
  Reconciler reconciler = parts_->reconcilerOf(kServiceType);
  Result<> outcome = co_await reconciler.findCopy(pair);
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
  for (const ObjectType objectType : parts_->context.types.copied())
    copies[kindOf(objectType).plural] = parts_->context.inventory.countOnHost(objectType);
  return {{"onHost", std::move(copies)},
          {"nodes", nodes().size()},
          {"queue", parts_->context.queue.describe()}};
}

void Syncer::report(metrics::Report& report) const {
  parts_->context.queue.report(report);
  for (const ObjectType objectType : parts_->context.types.copied()) {
    report.gauge({"postern_sync_host_objects", "Objects in the tenant's host namespaces."},
                 {{"kind", nameOf(objectType)}}, parts_->context.inventory.countOnHost(objectType));
  }
}

}  // namespace postern::tenant::sync
