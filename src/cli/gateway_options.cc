#include "cli/gateway_options.h"

#include <sys/resource.h>

#include <algorithm>

#include "base/text.h"
#include "net/http/message.h"

namespace postern::cli {
namespace {

constexpr unsigned kMillion = 1'000'000;

Result<double> parseChance(const std::string& text) {
  const auto chance = parseNumber<double>(text);
  if (chance && *chance >= 0 && *chance <= 1) return *chance;
  return fail(Fault::Invalid, "\"{}\" is not a number from 0 to 1", text);
}

Result<std::string> parseDirectives(const std::vector<std::string>& directives) {
  if (std::ranges::all_of(directives, http::isSafeHeaderValue)) return joinWith(directives, "; ");
  return fail(Fault::Invalid, "a directive has a control character");
}

Result<> requireTogether(const Settings& settings, const std::string& one,
                         const std::string& other) {
  if (settings.text(one).empty() == settings.text(other).empty()) return {};
  return fail(Fault::Invalid, "--{} and --{} go together", one, other);
}

// A quarter of the descriptors, or more, is left for API servers, direct dials and files, or an
// eighth if the user has chosen the number. An upgrade takes two of those: one to the API server,
// and one for its dial back.
void fitToOpenFiles(gateway::Settings& limits, bool isChosen) {
  rlimit files{};
  const size_t most = ::getrlimit(RLIMIT_NOFILE, &files) == 0 ? files.rlim_cur : kMillion;
  limits.mostConnections = std::min(limits.mostConnections, isChosen ? most / 8 * 7 : most / 4 * 3);
  limits.mostUpgrades = (most - limits.mostConnections) / 3;
}

// Each is a range, or one address.
Result<std::vector<Cidr>> parseSources(std::vector<std::string> texts) {
  for (std::string& text : texts) {
    if (const auto address = Ip::parse(text)) {
      text = address->text() + (address->isV4() ? "/32" : "/128");
    }
  }
  return parseCidrs(texts);
}

Result<> readIdentityOptions(const Settings& settings, server::Config& config) {
  TRY_ASSIGN(const std::string mode,
             settings.oneOf("forward-identity", {"front-proxy", "impersonation"}));
  if (mode == "impersonation") config.gateway.forwarding = gateway::Forwarding::Impersonation;
  config.impersonatedExtras = settings.list("impersonate-extra");
  config.gateway.allowsAnonymous = settings.on("anonymous-auth");
  config.gateway.preauthorizes = settings.on("preauthorize");
  TRY_ASSIGN(config.gateway.reviewLifetime, settings.parsed("review-cache-ttl", parseDuration));
  config.clientCaFile = settings.text("client-ca-file");
  config.kubeletCaFile = settings.text("kubelet-certificate-authority");
  config.frontProxyCaFile = settings.text("requestheader-client-ca-file");
  config.frontProxyNames = settings.list("requestheader-allowed-names");
  TRY_ASSIGN(config.gateway.proxyProtocolFrom,
             settings.parsedList("proxy-protocol-from", parseSources));
  config.certificateFile = settings.text("tls-cert-file");
  config.keyFile = settings.text("tls-private-key-file");
  TRY(requireTogether(settings, "requestheader-client-ca-file", "requestheader-allowed-names"));
  return requireTogether(settings, "tls-cert-file", "tls-private-key-file");
}

Result<> readLimits(const Settings& settings, server::Config& config) {
  gateway::Settings& limits = config.gateway;
  TRY_ASSIGN(limits.requestTimeout, settings.parsed("request-timeout", parseTimeLimit));
  TRY_ASSIGN(limits.readSeats, settings.number("max-requests-inflight", 1, kMillion));
  TRY_ASSIGN(limits.writeSeats, settings.number("max-mutating-requests-inflight", 1, kMillion));
  TRY_ASSIGN(limits.longRunningPerUser, settings.number("max-long-running-per-user", 1, kMillion));
  TRY_ASSIGN(limits.largestBody, settings.number("max-request-body-bytes", 1, 1U << 31));
  TRY_ASSIGN(limits.mostConnections, settings.number("max-connections", 1, 10 * kMillion));
  fitToOpenFiles(limits, settings.given("max-connections"));
  TRY_ASSIGN(limits.mostUnauthenticated,
             settings.number("max-unauthenticated-connections", 16, 65'536));

  http::Http2Limits& http2 = config.http.http2;
  TRY_ASSIGN(http2.streams, settings.number("http2-max-streams-per-connection", 1, 10'000));
  TRY_ASSIGN(http2.idleness, settings.parsed("idle-timeout", parseTimeLimit));
  http2.pingInterval = std::min(http2.pingInterval, http2.idleness / 2);  // It is checked as often.
  TRY_ASSIGN(config.http.stall, settings.parsed("stall-timeout", parseTimeLimit));
  if (settings.given("shutdown-delay-duration")) {
    TRY_ASSIGN(config.shutdownDelay, settings.parsed("shutdown-delay-duration", parseDuration));
  }
  TRY_ASSIGN(config.drainTimeout, settings.parsed("drain-timeout", parseDuration));
  TRY_ASSIGN(config.shutdownTimeout, settings.parsed("shutdown-timeout", parseDuration));
  return {};
}

Result<> readLogOptions(const Settings& settings, server::Config& config) {
  config.accessLog = settings.text("access-log");
  config.auditPolicyFile = settings.text("audit-policy-file");
  config.auditLog.path = settings.text("audit-log-path");
  TRY_ASSIGN(const size_t mebibytes, settings.number("audit-log-maxsize", 1, kMillion));
  config.auditLog.largestFile = mebibytes << 20;
  TRY_ASSIGN(config.auditLog.backups, settings.number("audit-log-maxbackup", 1, 1000));
  TRY_ASSIGN(const std::string mode, settings.oneOf("audit-log-mode", {"best-effort", "strict"}));
  config.auditsStrictly = mode == "strict";
  const std::string& path = config.auditLog.path;
  if (path.empty() && (config.auditsStrictly || !config.auditPolicyFile.empty())) {
    return fail(Fault::Invalid, "--{} needs --audit-log-path",
                config.auditsStrictly ? "audit-log-mode" : "audit-policy-file");
  }
  if (path.empty() || path == "-" || path != config.accessLog) return {};
  return fail(Fault::Invalid, "--access-log and --audit-log-path name the same file");
}

}  // namespace

std::vector<Option> gatewayOptions() {
  using enum Option::Kind;
  return bySubject({
      {"Authentication",
       {{"forward-identity", "How callers are named: front-proxy or impersonation", "front-proxy"},
        {"impersonate-extra", "More keys of users' extras, for the impersonating role", "", List},
        {"client-ca-file", "More CAs whose client certificates name users"},
        {"kubelet-certificate-authority", "CAs that verify a kubelet with no tunnel of its own"},
        {"requestheader-client-ca-file", "The CA of front proxies, which may name any user"},
        {"requestheader-allowed-names", "Their common names, or *", "", List},
        {"anonymous-auth", "Pass on requests that have no credentials", "true", Switch},
        {"preauthorize", "Review every request's access before forwarding it", "", Switch},
        {"review-cache-ttl", "How long token and access reviews are kept", "10s"}}},
      {"TLS and HTTP",
       {{"tls-cert-file", "A certificate for clients that ask for one of its DNS names"},
        {"tls-private-key-file", "Its key"},
        {"proxy-protocol-from", "Balancers that may send a PROXY header: addresses or ranges", "",
         List},
        {"goaway-chance", "How often an HTTP/2 client is asked to reconnect, such as 0.001", "0"},
        {"cors-allowed-origins", "Regular expressions for pages that may call the API", "", List},
        {"strict-transport-security-directives", "Such as max-age=31536000", "", List}}},
      {"Shared watches",
       {{"share-watches", "More resources whose watches callers share, as RESOURCE.GROUP; or none",
         "", List}}},
      {"Limits",
       {{"request-timeout", "How long a request that is not long-running may take", "60s"},
        {"max-requests-inflight", "Seats for reads", "400"},
        {"max-mutating-requests-inflight", "Seats for writes", "200"},
        {"max-long-running-per-user", "Watches and other streams of one user", "16384"},
        {"max-request-body-bytes", "The largest body of an API request", "3145728"},
        {"max-connections", "Connections on the TLS port, tunnels included", "1000000"},
        {"max-unauthenticated-connections", "Those that have shown no credential yet", "4096"},
        {"http2-max-streams-per-connection", "Requests at once on a client's connection", "250"},
        {"idle-timeout", "How long a connection may have no request", "120s"},
        {"stall-timeout", "How long a client may take nothing of a long-running response", "5m"}}},
      {"Stopping",
       {{"shutdown-delay-duration",
         "How long a stopping server serves while unready: 5s if linked to another, else 0s"},
        {"drain-timeout", "How long it then waits for streams, and for agents to move", "20s"},
        {"shutdown-timeout", "How long it then waits for short requests", "30s"}}},
      {"Logs",
       {{"access-log", "File for a line on each request, or - for standard output"},
        {"audit-log-path", "File for audit events, or - for standard output"},
        {"audit-policy-file", "An audit.k8s.io/v1 Policy; with none, all is logged at Metadata"},
        {"audit-log-maxsize", "MiB at which the audit log is rotated", "100"},
        {"audit-log-maxbackup", "Rotated audit logs to keep", "10"},
        {"audit-log-mode", "best-effort, or strict to refuse what cannot be logged",
         "best-effort"}}},
  });
}

Result<> readGatewayOptions(const Settings& settings, server::Config& config) {
  TRY(readIdentityOptions(settings, config));
  TRY(readLimits(settings, config));
  TRY(readLogOptions(settings, config));
  TRY_ASSIGN(config.gateway.goawayChance, settings.parsed("goaway-chance", parseChance));
  TRY_ASSIGN(config.gateway.strictTransportSecurity,
             settings.parsedList("strict-transport-security-directives", parseDirectives));
  TRY_ASSIGN(config.gateway.sharedResources,
             settings.parsedList("share-watches", gateway::shared_watches::sharedResources));
  config.gateway.corsOrigins = settings.list("cors-allowed-origins");
  return {};
}

}  // namespace postern::cli
