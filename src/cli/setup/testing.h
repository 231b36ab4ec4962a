#pragma once

#include "cli/setup/facts.h"
#include "podnet/node/machine/cni_config.h"

// A request, a cluster and a machine with which join has no fault to find.
namespace postern::setup {

inline Request soundRequest() {
  return {.server = "https://192.0.2.1:6443", .program = "k3s", .token = "hush", .node = "shop"};
}

inline Cluster soundCluster() {
  return {.hasKubernetes = true,
          .hasPodNetwork = true,
          .dnsAddresses = {"10.43.0.10"},
          .domain = "cluster.local",
          .podRanges = {Cidr::parse("10.42.0.0/16").value()}};
}

inline Machine soundMachine() {
  return {.isRoot = true,
          .hasSystemd = true,
          .postern = "/usr/bin/postern",
          .kubelet = KubernetesProgram{"/usr/bin/kubelet", 34},
          .kubeProxy = KubernetesProgram{"/usr/bin/kube-proxy", 34},
          .runtime = Runtime{"/run/containerd/containerd.sock"},
          .resolvConf = "/etc/resolv.conf",
          .tools = {"nft"},
          .cniPlugins = {podnet::kCniPlugins.begin(), podnet::kCniPlugins.end()},
          .kernel = {6, 1},
          .hasTun = true};
}

}  // namespace postern::setup
