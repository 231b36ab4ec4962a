#pragma once

#include "tenant/proxy/clusters.h"

// What the routes do, each in the file that is named. routes.cc has reviewed the caller already.
namespace postern::tenant::proxy {

// admission.cc. Whether the tenant's own admission lets the caller connect: its API server is asked
// in a way that it must refuse once admission is over. If not, `answer` is its refusal.
struct Admission {
  bool admits;
  Answer answer;
};
Task<Result<Admission>> admitPodStream(Clusters& clusters, const auth::Call& call);
Task<Result<Admission>> admitNodeProxy(Clusters& clusters, const auth::Call& call, std::string node,
                                       std::string kubeletPath);

// pod_streams.cc
Reply connectToPod(Clusters& clusters, auth::Call& call);
Reply readPodLog(Clusters& clusters, auth::Call& call);

// services.cc
Reply writeService(Clusters& clusters, auth::Call& call);
// For the webhook. True if it has given the write's object the host's addresses.
Task<Result<bool>> reserveAddresses(Clusters& clusters, sync::Write& write);

// kubelets.cc
Reply proxyToKubelet(Clusters& clusters, auth::Call& call);
Reply answerAsKubelet(Clusters& clusters, auth::Call& call);

// metrics_api.cc
Reply listApiGroups(Clusters& clusters, auth::Call& call);
Reply describeMetricsApi(Clusters& clusters, auth::Call& call);
Reply readUsage(Clusters& clusters, auth::Call& call);

// node_changes.cc
Reply changeNode(Clusters& clusters, auth::Call& call);

}  // namespace postern::tenant::proxy
