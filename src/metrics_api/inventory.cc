#include "metrics_api/inventory.h"

namespace postern::metrics_api {

Subject Subject::from(const json::Value& object) {
  Subject subject{.name = kube::nameOf(object),
                  .uid = json::text(object, "/metadata/uid"),
                  .labels = kube::labelsAt(object, "/metadata/labels")};
  subject.node = subject.isPod() ? json::text(object, "/spec/nodeName") : subject.name.name;
  for (const auto* list :
       {"/spec/containers", "/spec/initContainers", "/spec/ephemeralContainers"}) {
    for (const json::Value& container : json::items(object, list))
      subject.containers.push_back(json::text(container, "/name"));
  }
  return subject;
}

void Inventory::set(Subjects& subjects, const std::string& key, const json::Value* object) {
  if (object != nullptr) {
    subjects[key] = std::make_shared<const Subject>(Subject::from(*object));
  } else {
    subjects.erase(key);
  }
}

}  // namespace postern::metrics_api
