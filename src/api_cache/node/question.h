#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "api_cache/node/link.h"
#include "api_cache/node/pod_share.h"
#include "kube/request_info.h"

namespace postern::api_cache {

struct Caller {
  [[nodiscard]] bool isKubelet() const { return credentials.kind == Credentials::Kind::Kubelet; }
  [[nodiscard]] bool isPod() const { return credentials.kind == Credentials::Kind::Header; }

  Credentials credentials;
  // Whose entries it has: "kubelet", "kube-proxy", or "pod " and a digest.
  std::string name;
};

// A request, as the store knows it. Keys have a line each for the resource, the caller, the
// encodings that it accepts, and the rest. So a list and its watch have the same key, and no two
// callers do.
struct Question {
  static Result<Question> of(Caller caller, const http::Request& request);

  // What the keys of all callers' entries for the resource begin with, and those of this caller's.
  [[nodiscard]] std::string resourcePrefix() const;
  [[nodiscard]] std::string callersPrefix() const;
  [[nodiscard]] std::string key() const;
  // Of a `get` of one of the resource's objects, by the object's key.
  [[nodiscard]] std::string keyOfObject(std::string_view objectKey) const;
  [[nodiscard]] std::string objectKey() const;
  [[nodiscard]] Duration lifetime() const;
  // Of the one object that a key is about, if it is.
  static std::string_view nameInKey(std::string_view key);
  // Whether so much may be buffered for it.
  [[nodiscard]] bool mayHold(size_t bytes) const { return !claim || claim->resize(bytes); }

  [[nodiscard]] bool is(std::string_view verb, std::string_view coreResource) const;
  // Whether its answer can be given again. Not a log, say.
  [[nodiscard]] bool isPlainRead() const;
  // Whether it writes one object, of a kind whose reads are kept.
  [[nodiscard]] bool changesObject() const;

  Caller caller;
  kube::RequestInfo info;
  std::string accept;
  std::string target;
  std::string from;  // Its resourceVersion.
  std::string page;  // Its `continue`.
  bool isExact = false;
  bool wantsInitialEvents = false;
  std::optional<Duration> timeout;         // Of a watch.
  std::shared_ptr<PodShare::Claim> claim;  // Null for the node's own programs.
};

}  // namespace postern::api_cache
