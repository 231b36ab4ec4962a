#pragma once

#include "auth/authenticator.h"
#include "auth/authorizer.h"
#include "gateway/audit/trail.h"
#include "gateway/chain.h"
#include "gateway/nodes.h"
#include "gateway/pod_streams/egress_dials.h"

// gateway/filters/ holds the steps that a request passes before its route, such as authentication,
// audit and rate limits. A filter either answers or calls the next, so each concern can be read
// alone. RequestPipeline::allFilters() gives their order.
//
// The filters that keep no state, each in the file of its name. docs/reference/gateway.md says what
// they do.
namespace postern::gateway::filters {

using Answer = Task<http::Response>;

Answer memoryLimit(Exchange& exchange, Next next);
Answer auditId(Exchange& exchange, Next next);
Answer responseHeaders(std::string_view strictTransportSecurity, Exchange& exchange, Next next);
Answer warnings(Exchange& exchange, Next next);
Answer goaway(double chance, Exchange& exchange, Next next);
Answer auditRefusals(const audit::Log* log, Exchange& exchange, Next next);
Answer recovery(Exchange& exchange, Next next);
Answer requestInfo(const std::vector<auth::Route>& routes, Exchange& exchange, Next next);
Answer traceContext(Exchange& exchange, Next next);
Answer deadline(Duration longest, Exchange& exchange, Next next);
Answer authentication(const auth::Authenticator& authenticator, Exchange& exchange, Next next);
Answer audit(const audit::Log* log, Exchange& exchange, Next next);
// `isCheckedAgain` says that the API server sees both users of a request, and decides for itself.
Answer impersonation(const auth::Authorizer& authorizer, bool isCheckedAgain, Exchange& exchange,
                     Next next);
Answer bodyLimit(size_t largest, Exchange& exchange, Next next);
Answer authorization(const auth::Authorizer& authorizer, bool preauthorizes, Exchange& exchange,
                     Next next);
// It stands outside the drain, and so sees that cut a dial too.
Answer egressDials(pod_streams::EgressDials& dials, Nodes* nodes, Exchange& exchange, Next next);
Answer podNode(const Nodes* nodes, Exchange& exchange, Next next);
// The API server would wait on a connection to the kubelet that it has kept.
Answer awayNode(const auth::Authorizer& authorizer, const Nodes* nodes, Exchange& exchange,
                Next next);
Answer podStreams(pod_streams::EgressDials& dials, Exchange& exchange, Next next);

}  // namespace postern::gateway::filters
