#include "server/admin/etcd.h"

#include "async/concurrency.h"
#include "base/text.h"
#include "kube/status.h"
#include "net/http/endpoint.h"
#include "net/http/http1_client.h"

namespace postern::admin {
namespace {

constexpr Duration kTimeForEtcd = 5s;
constexpr size_t kLargestMemberList = size_t{1} << 20;

// Read at each call, since someone else renews them.
Result<tls::Context> contextFor(const EtcdSettings& settings) {
  std::optional<pki::Credential> credential;
  if (!settings.certificateFile.empty()) {
    TRY_ASSIGN(pki::Chain chain, pki::loadChain(settings.certificateFile));
    TRY_ASSIGN(pki::Key key, pki::Key::load(settings.keyFile));
    TRY_ASSIGN(credential, pki::Credential::of(std::move(chain), std::move(key)));
  }
  if (settings.caFile.empty()) return tls::Context::forClient(pki::Trust::ofSystem(), credential);
  TRY_ASSIGN(const pki::Chain authorities, pki::loadChain(settings.caFile));
  return tls::Context::forClient(pki::Trust(authorities), credential);
}

// etcd's gateway writes an id as a text, and k3s as a number.
json::Object asK3sHasIt(const json::Value& list) {
  json::Array members;
  for (const json::Value& member : json::items(list, "/members")) {
    members.push_back(
        json::Object{{"ID", parseNumber<uint64_t>(json::text(member, "/ID")).value_or(0)},
                     {"name", json::text(member, "/name")},
                     {"peerURLs", json::items(member, "/peerURLs")},
                     {"clientURLs", json::items(member, "/clientURLs")},
                     {"isLearner", json::flag(member, "/isLearner")}});
  }
  return {{"members", std::move(members)}};
}

}  // namespace

Result<> Etcd::check(const EtcdSettings& settings) {
  if (std::ranges::none_of(settings.servers, &Url::secure)) return {};
  TRY(contextFor(settings));
  return {};
}

auth::Route Etcd::route() {
  return {"GET", "/db/info", auth::Access::ServerToken,
          [this](auth::Call& /*call*/) { return listMembers(); }};
}

Task<Result<http::Response>> Etcd::listMembers() {
  if (settings_.servers.empty())
    co_return fail(Fault::NotFound, "the server has no --etcd-servers");
  std::vector<std::string> failures;
  for (const Url& server : settings_.servers) {
    const auto text = co_await withTimeout(kTimeForEtcd, "it", ask(server));
    const auto list = text ? json::parse(*text) : fail(text.error());
    if (list) co_return kube::jsonResponse(asK3sHasIt(*list));
    failures.push_back(fmt::format("{}: {}", server.text(), list.error().message));
  }
  co_return fail(Fault::Internal, "asking etcd for its members: {}", joinWith(failures, "; "));
}

Task<Result<std::string>> Etcd::ask(Url server) {
  std::unique_ptr<Stream> stream;
  if (server.secure) {
    CO_TRY_ASSIGN(const tls::Context context,
                  co_await disk_.run(std::bind_front(contextFor, settings_)));
    CO_TRY_ASSIGN(http::Link link,
                  co_await http::connectTo(network_, {server, context}, "http/1.1"));
    stream = std::move(link.stream);
  } else {
    CO_TRY_ASSIGN(stream, co_await network_.dial(server.authority));
  }
  http::Request request{
      .method = "POST", .target = "/v3/cluster/member/list", .authority = server.authority.text()};
  request.setBody("application/json", "{}");
  co_return co_await kube::bodyOfSuccess(http::exchangeHttp1(std::move(stream), std::move(request)),
                                         kLargestMemberList);
}

}  // namespace postern::admin
