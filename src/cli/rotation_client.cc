#include "cli/rotation_client.h"

#include <thread>

#include "auth/credentials/token.h"
#include "base/log.h"
#include "kube/status.h"
#include "server/layout.h"

namespace postern::cli {
namespace {

constexpr Duration kPauseBetweenAsking = 1s;

Result<auth::Token> serverTokenFrom(const Settings& settings) {
  const bool isLocal = AdminClient::usesDataDir(settings);
  // In a file that also configures the server, token-file holds the token that it joined with.
  const bool isGiven = settings.given("token-file") && !(isLocal && settings.given("kubeconfig"));
  if (!isGiven && !isLocal) {
    return fail(Fault::Invalid,
                "this needs the server token: with --kubeconfig, give --token-file");
  }
  const std::string path = isGiven ? settings.text("token-file")
                                   : server::Layout(settings.text("data-dir")).serverToken();
  TRY_ASSIGN(auth::Token token, auth::Token::load(path));
  if (token.user == "server") return token;
  return fail(Fault::Invalid, "{} does not hold the server token, which this needs", path);
}

}  // namespace

std::vector<Option> RotationClient::optionsWith(std::vector<Option> own, std::string timeout) {
  std::ranges::move(AdminClient::options(), std::back_inserter(own));
  own.push_back({"token-file", "The server token, in place of the data directory's"});
  own.push_back(programOption());
  own.push_back({"timeout", "How long to wait for the cluster", std::move(timeout)});
  return own;
}

Result<std::unique_ptr<RotationClient>> RotationClient::open(const Settings& settings) {
  TRY_ASSIGN(std::string program, programFrom(settings));
  TRY_ASSIGN(const Duration timeout, settings.parsed("timeout", parseDuration));
  // kubectl's current context may be anyone's cluster, and would get the server token.
  if (!AdminClient::usesDataDir(settings) && !settings.given("kubeconfig"))
    return fail(Fault::Invalid, "this sends the server token, so give --data-dir or --kubeconfig");
  TRY_ASSIGN(const kube::Kubeconfig kubeconfig, AdminClient::locate(settings));
  TRY_ASSIGN(const auth::Token token, serverTokenFrom(settings));
  TRY_ASSIGN(http::Endpoint server, kubeconfig.endpointAs(std::nullopt));
  return std::make_unique<RotationClient>(std::move(server), token.authorization(),
                                          std::move(program), timeout);
}

RotationClient::RotationClient(http::Endpoint server, std::string authorization,
                               std::string program, Duration timeout)
    : client_(network_, std::move(server)),
      api_([this, proof = std::move(authorization)](http::Request request) {
        if (request.target != "/cacerts") request.headers.add("authorization", proof);
        return client_.send(std::move(request));
      }),
      program_(std::move(program)),
      timeout_(timeout) {}

Result<json::Value> RotationClient::call(const AdminCall& call) {
  for (;;) {
    auto reply = loop_.run(api_.call(call.method, call.path, call.body));
    if (reply) return reply;
    const Error& error = reply.error();
    if (error.fault == Fault::Unreachable) return error.within("cannot reach the server");
    if (error.fault != Fault::Unavailable) return reply;
    TRY(waitBecause(error.message));
  }
}

Result<> RotationClient::waitBecause(const std::string& reason) {
  if (Clock::now() - start_ >= timeout_) {
    return fail(Fault::Timeout, "gave up waiting after {}: {}", formatDuration(timeout_), reason);
  }
  if (std::exchange(lastReason_, reason) != reason) log::info("waiting: {}", reason);
  std::this_thread::sleep_for(kPauseBetweenAsking);
  return {};
}

Result<std::string> RotationClient::fetchPin() {
  TRY_ASSIGN(const std::string pem,
             loop_.run(withTimeout(
                 30s, "fetching /cacerts",
                 kube::bodyOfSuccess(api_.send({.target = "/cacerts"}), kube::kLargestReply))));
  TRY_ASSIGN(const auth::PinnedBundle bundle, auth::PinnedBundle::of(pem));
  return bundle.pin;
}

}  // namespace postern::cli
