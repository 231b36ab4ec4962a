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
Task<Result<Admission>> admitPodStream(Sides& sides, const auth::Call& call);
Task<Result<Admission>> admitNodeProxy(Sides& sides, const auth::Call& call, std::string node,
                                       std::string kubeletPath);

// pod_streams.cc
Reply connectToPod(Sides& sides, auth::Call& call);
Reply readPodLog(Sides& sides, auth::Call& call);

// services.cc
Reply writeService(Sides& sides, auth::Call& call);

// kubelets.cc
Reply proxyToKubelet(Sides& sides, auth::Call& call);
Reply answerAsKubelet(Sides& sides, auth::Call& call);

// metrics_api.cc
Reply listApiGroups(Sides& sides, auth::Call& call);
Reply describeMetricsApi(Sides& sides, auth::Call& call);
Reply readUsage(Sides& sides, auth::Call& call);

// node_changes.cc
Reply changeNode(Sides& sides, auth::Call& call);

}  // namespace postern::tenant::proxy
