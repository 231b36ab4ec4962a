#pragma once

#include <string_view>

#include "base/error.h"

// Kubernetes' releases, by the N of 1.N.
namespace postern::kube {

constexpr int kOldestMinor = 30;
// An older kube-apiserver does not start with --requestheader-uid-headers.
constexpr int kFirstMinorWithUidHeader = 33;

// Of "1.32", "v1.32.3" or "v1.32.3+k3s1".
Result<int> minorOf(std::string_view version);

}  // namespace postern::kube
