#include "nodes/join/server/node_registration.h"

#include <protozero/pbf_reader.hpp>

#include "base/encoding.h"
#include "base/text.h"
#include "kube/labels.h"
#include "kube/selectors.h"

namespace postern::join {
namespace {

constexpr std::string_view kProtobufMagic{"k8s\0", 4};
constexpr size_t kMostRegisteredLabelsAndTaints = 256;

// Calls `use` with each string or message that the field holds.
void forEachField(std::string_view message, uint32_t field,
                  const std::function<void(std::string_view)>& use) {
  protozero::pbf_reader reader(message.data(), message.size());
  while (reader.next(field, protozero::pbf_wire_type::length_delimited)) {
    const protozero::data_view bytes = reader.get_view();
    use({bytes.data(), bytes.size()});
  }
}

std::string_view lastField(std::string_view message, uint32_t field) {
  std::string_view last = message.substr(0, 0);
  forEachField(message, field, [&](std::string_view bytes) { last = bytes; });
  return last;
}

// The numbers are those of runtime.Unknown, meta/v1.ObjectMeta and core/v1.Node.
Result<NodeRegistration> registrationInProtobuf(std::string_view envelope) try {
  const std::string_view node = lastField(envelope, 2);
  const std::string_view metadata = lastField(node, 1);
  const std::string_view spec = lastField(node, 2);
  NodeRegistration found{.name = std::string(lastField(metadata, 1)),
                         .providerId = std::string(lastField(spec, 3))};
  forEachField(metadata, 11, [&](std::string_view label) {
    if (found.labelsAndTaints.labels.size() > kMostRegisteredLabelsAndTaints) return;
    found.labelsAndTaints.labels[std::string(lastField(label, 1))] = lastField(label, 2);
  });
  forEachField(spec, 5, [&](std::string_view taint) {
    if (found.labelsAndTaints.taints.size() > kMostRegisteredLabelsAndTaints) return;
    found.labelsAndTaints.taints.push_back({std::string(lastField(taint, 1)),
                                            std::string(lastField(taint, 2)),
                                            std::string(lastField(taint, 3))});
  });
  protozero::pbf_reader reader(spec.data(), spec.size());
  while (reader.next(4, protozero::pbf_wire_type::varint))
    found.isUnschedulable = reader.get_uint64() != 0;
  return found;
} catch (const protozero::exception&) {
  return fail(Fault::Invalid, "it is damaged protobuf");
}

Result<NodeRegistration> registrationInJson(std::string_view text) {
  TRY_ASSIGN(const json::Value node, json::parse(text));
  NodeRegistration found{.name = json::text(node, "/metadata/name"),
                         .labelsAndTaints = {kube::labelsAt(node, "/metadata/labels")},
                         .providerId = json::text(node, "/spec/providerID"),
                         .isUnschedulable = json::flag(node, "/spec/unschedulable")};
  for (const json::Value& taint : json::items(node, "/spec/taints")) {
    if (found.labelsAndTaints.taints.size() > kMostRegisteredLabelsAndTaints) break;
    found.labelsAndTaints.taints.push_back(
        {json::text(taint, "/key"), json::text(taint, "/value"), json::text(taint, "/effect")});
  }
  return found;
}

bool isMadeByPostern(const Registrar::Parts& parts, const std::string& node) {
  const store::SharedRecord record = parts.records.find(node);
  return parts.admission == Admission::Checks ||
         (record && (record->isQuarantined || !record->tokenLabelsAndTaints.empty() ||
                     !record->ownLabelsAndTaints.empty()));
}

}  // namespace

Result<NodeRegistration> NodeRegistration::parse(std::string_view body) {
  TRY_ASSIGN(NodeRegistration found,
             body.starts_with(kProtobufMagic)
                 ? registrationInProtobuf(body.substr(kProtobufMagic.size()))
                 : registrationInJson(body));
  if (std::max(found.labelsAndTaints.labels.size(), found.labelsAndTaints.taints.size()) >
      kMostRegisteredLabelsAndTaints) {
    return fail(Fault::Invalid, "it has more than {} labels or taints",
                kMostRegisteredLabelsAndTaints);
  }
  for (const auto& [key, value] : found.labelsAndTaints.labels) {
    if (kube::isLabelKey(key) && kube::isLabelValue(value)) continue;
    return fail(Fault::Invalid, "its label \"{}\" is not valid", printable(key, 80));
  }
  TRY(found.labelsAndTaints.vetAsKubelets());
  return found;
}

Task<Result<>> completeNode(Registrar& registrar, std::string node, std::string body) {
  if (!isMadeByPostern(registrar.parts(), node)) co_return {};
  CO_TRY_ASSIGN(const json::Value object, co_await registrar.fetchNode(node));
  if (object.is_null() || !json::text(object, "/status/nodeInfo/kubeletVersion").empty())
    co_return {};
  auto wanted = NodeRegistration::parse(body);
  if (!wanted) co_return wanted.error().within("the Node to register");
  if (wanted->name != node) co_return {};

  // First, since a cloud controller acts as soon as it sees its taint.
  kube::Api& api = *registrar.parts().api;
  json::Object spec;
  if (wanted->isUnschedulable) spec["unschedulable"] = true;
  if (!wanted->providerId.empty() && json::text(object, "/spec/providerID").empty())
    spec["providerID"] = validUtf8(wanted->providerId);
  if (!spec.empty()) {
    json::Object patch{{"spec", std::move(spec)}};
    const auto patched = co_await api.call("PATCH", "/api/v1/nodes/" + percentEncode(node),
                                           std::move(patch), "application/merge-patch+json");
    if (!patched) co_return patched.error().as(Fault::Unavailable).within("writing the Node");
  }
  for (const auto& [key, value] : kube::labelsAt(object, "/metadata/labels"))
    wanted->labelsAndTaints.labels.erase(key);
  if (wanted->labelsAndTaints.empty()) co_return {};
  co_return co_await kube::labelAndTaintNode(api, node, wanted->labelsAndTaints,
                                             kube::IfAbsent::Fail);
}

}  // namespace postern::join
