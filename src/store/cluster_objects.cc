#include "store/cluster_objects.h"

#include "async/concurrency.h"
#include "base/encoding.h"

namespace postern::store {

Collection::Collection(kube::Api& api, std::string_view path, std::string_view what,
                       std::string prefix, std::string suffix)
    : api_(api), path_(path), what_(what), prefix_(std::move(prefix)), suffix_(std::move(suffix)) {}

Task<Result<json::Value>> Collection::get(std::string name) {
  const auto object = co_await api_.get(pathOf(name));
  if (object) co_return object;
  if (object.error().fault == Fault::NotFound) co_return nullptr;
  co_return trouble(object.error());
}

Task<Result<uint64_t>> Collection::put(std::string name, uint64_t version, json::Object object) {
  json::Object& metadata = object["metadata"].as_object();
  metadata["name"] = prefix_ + name + suffix_;
  if (version != 0) metadata["resourceVersion"] = std::to_string(version);
  auto writing = version == 0 ? api_.call("POST", path_, std::move(object))
                              : api_.call("PATCH", pathOf(name), std::move(object),
                                          "application/merge-patch+json");
  const auto stored = co_await writing;
  if (!stored) co_return trouble(stored.error());
  co_return kube::versionOf(*stored);
}

Task<Result<>> Collection::remove(std::string name, uint64_t version) {
  json::Object options{
      {"preconditions", json::Object{{"resourceVersion", std::to_string(version)}}}};
  const auto removed = co_await api_.call("DELETE", pathOf(name), std::move(options));
  if (!removed) co_return trouble(removed.error());
  co_return {};
}

Task<> Collection::follow(std::string selector, Observer observer, std::function<void()> listed) {
  kube::Watch watch(api_, path_, std::move(selector), [&](const kube::Watch::Change& change) {
    std::string_view name = std::string_view(change.key).substr(change.key.find('/') + 1);
    if (!name.starts_with(prefix_) || !name.substr(prefix_.size()).ends_with(suffix_)) return;
    name = name.substr(prefix_.size(), name.size() - prefix_.size() - suffix_.size());
    observer(std::string(name), change.object, change.version);
  });
  TaskSet watching;
  watching.spawnEssential("watches the cluster's records", watch.run());
  co_await watch.untilListed();
  listed();
  co_await forever();
}

std::string Collection::pathOf(const std::string& name) const {
  return fmt::format("{}/{}{}{}", path_, prefix_, percentEncode(name), suffix_);
}

std::unexpected<Error> Collection::trouble(const Error& error) const {
  if (error.fault == Fault::Busy) return error.within("storing {}", what_);
  const bool raced = error.fault == Fault::Conflict || error.fault == Fault::NotFound;
  return error.as(raced ? Fault::Conflict : Fault::Unavailable).within("storing {}", what_);
}

}  // namespace postern::store
