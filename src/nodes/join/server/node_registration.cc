#include "nodes/join/server/node_registration.h"

#include <algorithm>
#include <functional>
#include <protozero/pbf_reader.hpp>

#include "base/json.h"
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

}  // namespace postern::join
