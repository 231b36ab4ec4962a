#pragma once

#include "async/fair_queue.h"
#include "base/expiring_cache.h"
#include "gateway/forwarder.h"
#include "tenant/sync/syncer.h"

namespace postern::tenant::proxy {

using kube::ObjectName;
using Reply = Task<Result<http::Response>>;

// The two clusters, as a route's handler reaches them.
struct Clusters {
  const tenant::TenantSpec& tenantSpec;
  const tenant::Names names;
  const sync::Settings& syncSettings;
  sync::Syncer& syncer;
  // The tenant's API server as the caller, who can do no more than without Postern.
  const gateway::Forwarder& asCaller;
  // These two act as Postern, and so only after the route's review.
  kube::Api& tenant;
  kube::Api& host;
  // Each scrape holds a whole reply in memory.
  FairQueue scrapes{8, 15s};

  // What a route and the webhook tell each other. The writes of Services that have passed their
  // dry run, each with the name that it gave; and the queries of streams, as they were admitted.
  std::map<ObjectName, std::string> serviceWrites;
  Signal serviceWriteEnded;
  ExpiringCache<std::string> admittedStreams{size_t{8} << 20, 1min};
};

// All that the tenant's API server answered.
struct Answer {
  // To pass on as it is.
  [[nodiscard]] http::Response toResponse() const;
  // Has kubectl print its warnings with another response.
  void addWarningsTo(http::Response& response) const;

  int status = 0;
  http::Headers headers;
  std::string body;
};

// A request to make as the caller, with the call's other headers. The answer is to be JSON.
struct Question {
  std::string method;
  std::string target;
  std::string type;  // Of the body, if there is one.
  std::string body;
  std::string accept = "application/json";
};
Task<Result<Answer>> askAsCaller(Clusters& clusters, const auth::Call& call, Question question);

Reply passThrough(Clusters& clusters, auth::Call& call);

// A write, read whole, so that it can be tried first.
Task<Result<Question>> readWrite(auth::Call& call);
Question asDryRun(Question write);
// The call as it came, though its body has been read.
Reply passOn(Clusters& clusters, auth::Call& call, const Question& write);

// Puts the parameter first, where it overrides any that the caller gave.
std::string withParameter(std::string_view target, std::string_view parameter);

// For a failure of Postern's own call to the host. The host's words go only to the log.
Error hostFailure(const Error& error, std::string_view doing);
// The same, but the host's words about a bad request are kept, with the tenant's names in them.
Error hostFailure(const Error& error, std::string_view doing, const tenant::Names& names,
                  const ObjectName& inTenant);

}  // namespace postern::tenant::proxy
