#pragma once

#include <optional>

#include "base/time.h"
#include "kube/labels_and_taints.h"

namespace postern::store {

// A Kubernetes bootstrap token, and the terms that Postern holds it to.
struct BootstrapToken {
  static constexpr int64_t kFormat = 1;

  // What an administrator may see: all but the hashes.
  [[nodiscard]] json::Object describe() const;
  // That, and what a used token was used with. Each store keeps the secret its own way.
  [[nodiscard]] json::Object encode() const;
  static Result<BootstrapToken> decode(const json::Value& value);

  [[nodiscard]] bool hasExpiredBy(WallTime time) const { return expires && *expires <= time; }
  [[nodiscard]] bool isNarrowed() const {
    return singleUse || !node.empty() || !labelsAndTaints.empty();
  }
  bool operator==(const BootstrapToken&) const = default;

  std::string name;  // Its id.
  std::string secretHash;
  std::string newSecret;  // Only on its way to being stored for the first time.
  std::string description;
  std::optional<WallTime> expires;
  std::optional<WallTime> created;  // By the clock that set `expires`, if that is known.
  bool singleUse = false;
  std::string node;
  kube::LabelsAndTaints labelsAndTaints;
  std::string usedBy;
  std::string usedWith;    // The hash of that node's password.
  bool isPosterns = true;  // Not kubeadm's or k3s's.
  uint64_t version = 0;
};

}  // namespace postern::store
