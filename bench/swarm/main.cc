// Many agents in one process, with real joins and real tunnels and nothing on disk.
//
//   postern-swarm --server URL --token-file FILE --count N [--at-once N] [--first N] [--stay URL,…]
//
// Prints "joined N", waits for a line, prints "connected N", and holds on until its input ends.
// The nodes are numbered from --first. With --stay they are Residents of those servers, and ask
// only for the certificate that a tunnel needs.
#include <sys/resource.h>

#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "agent/agent.h"
#include "base/crypto.h"
#include "base/text.h"
#include "nodes/join/client/join_client.h"
#include "nodes/join/protocol.h"
#include "residents.h"
#include "tunnel/native/agent_end.h"

namespace postern {
namespace {

constexpr int kMostTries = 20;

class Swarm {
 public:
  Swarm(Url server, auth::Token token, size_t first, size_t count, size_t atOnce)
      : server_(std::move(server)),
        token_(std::move(token)),
        first_(first),
        atOnce_(atOnce),
        kubelets_(count) {}

  Task<Result<>> run(std::vector<Url> homes) {
    if (!homes.empty()) residents_.emplace(network_, std::move(homes));
    CO_TRY_ASSIGN(const auto authorities,
                  co_await join::fetchPinnedAuthorities(network_, server_, {}, token_.pin));
    trust_.emplace(authorities);
    CO_TRY(co_await forEachNode(&Swarm::joinNode));
    std::cout << "joined " << kubelets_.size() << '\n' << std::flush;
    CO_TRY(co_await readLine());
    CO_TRY(co_await forEachNode(&Swarm::connectNode));
    std::cout << "connected " << kubelets_.size() << '\n' << std::flush;
    for (bool more = true; more;) more = (co_await readLine()).has_value();
    co_return outcome_;
  }

 private:
  using Step = Task<Result<>> (Swarm::*)(size_t);

  Task<Result<>> forEachNode(Step step) {
    next_ = 0;
    TaskSet lanes;
    for (size_t i = 0; i < atOnce_; ++i) lanes.spawn(runLane(step));
    co_await lanes.untilEmpty();
    co_return outcome_;
  }

  Task<> runLane(Step step) {
    while (outcome_ && next_ < kubelets_.size()) {
      if (auto done = co_await persist(step, next_++); !done) outcome_ = std::move(done);
    }
  }

  // Tries again when an agent would.
  Task<Result<>> persist(Step step, size_t index) {
    Backoff backoff(500ms, 15s);
    for (int tries = 1;; ++tries, co_await sleepFor(backoff.next())) {
      const Result<> done = co_await (this->*step)(index);
      if (done || !outcome_ || tries == kMostTries || agent::isFinal(done.error())) co_return done;
      std::cerr << "postern-swarm: trying again: " << done.error().message << '\n';
    }
  }

  // The same connections and requests as an agent's first join.
  Task<Result<>> joinNode(size_t index) {
    CO_TRY(co_await join::fetchPinnedAuthorities(network_, server_, {}, token_.pin));
    CO_TRY_ASSIGN(auto context, tls::Context::forClient(trust_));
    join::JoinClient joinClient(network_, {server_, std::move(context)}, "k3s", token_);
    CO_TRY(co_await joinClient.fetchClientAuthorities());
    const join::JoinClient::Claim claim{fmt::format("swarm-{}", first_ + index),
                                        sha256(fmt::format("{} {}", secret_, index))};
    for (const auto purpose :
         {join::kKubeletServing, join::kKubeProxyClient, join::kKubeletClient}) {
      if (residents_ && purpose != join::kKubeletClient) continue;
      CO_TRY_ASSIGN(kubelets_[index],
                    co_await joinClient.requestCertificate(purpose, claim, pki::Key::generate()));
    }
    co_return {};
  }

  Task<Result<>> connectNode(size_t index) {
    CO_TRY_ASSIGN(auto context, tls::Context::forClient(trust_, kubelets_[index]));
    if (residents_) {
      co_await residents_->add(first_ + index, std::move(context));
      co_return {};
    }
    const http::Endpoint endpoint{server_, std::move(context)};
    CO_TRY_ASSIGN(http::Link link, co_await http::connectTo(
                                       network_, endpoint, std::string(tunnel::native::kAlpnName)));
    const auto greeting = std::make_shared<std::optional<Result<>>>();
    tunnels_.spawn(hold(std::move(link.stream), greeting));
    while (!*greeting && outcome_) co_await progress_.wait();
    co_return greeting->value_or(outcome_);
  }

  // A tunnel that ends before its greeting may be tried again. After that, it fails the run.
  Task<> hold(std::unique_ptr<Stream> stream, std::shared_ptr<std::optional<Result<>>> greeting) {
    const auto onHello = [&](const auto& /*hello*/) {
      greeting->emplace();
      progress_.notify();
    };
    tunnel::native::AgentCallbacks callbacks{onHello, refuse};
    const Error why =
        co_await tunnel::native::serveAgentEnd(std::move(stream), std::move(callbacks));
    (*greeting ? outcome_ : greeting->emplace()) = fail(why);
    progress_.notify();
  }

  static Task<tunnel::DialResult> refuse(HostPort /*target*/) {
    co_return fail(Fault::Forbidden, "the swarm dials nothing");
  }

  Task<Result<>> readLine() {
    return input_.run([]() -> Result<> {
      if (std::string line; std::getline(std::cin, line)) return {};
      return fail(Fault::Broken, "the input ended");
    });
  }

  Url server_;
  auth::Token token_;
  size_t first_;
  size_t atOnce_;
  std::string secret_ = randomSecret();
  std::vector<std::optional<pki::Credential>> kubelets_;
  std::optional<pki::Trust> trust_;
  Network network_;
  HelperPool input_{"reads", 1, 1};
  size_t next_ = 0;
  Result<> outcome_;
  Signal progress_;
  TaskSet tunnels_;
  std::optional<Residents> residents_;
};

Result<> runSwarm(std::map<std::string, std::string> options) {
  TRY_ASSIGN(Url server, Url::parse(options["--server"]));
  TRY_ASSIGN(auth::Token token, auth::Token::load(options["--token-file"]));
  const auto count = parseNumber<uint16_t>(options["--count"]);
  if (!count) return fail(Fault::Invalid, "--count must be a number up to 65535");
  options.try_emplace("--at-once", "16");
  const uint16_t atOnce = parseNumber<uint16_t>(options["--at-once"]).value_or(0);
  if (atOnce == 0) return fail(Fault::Invalid, "--at-once must be a number from 1 to 65535");
  options.try_emplace("--first", "0");
  const auto first = parseNumber<uint16_t>(options["--first"]);
  if (!first) return fail(Fault::Invalid, "--first must be a number up to 65535");
  std::vector<Url> homes;
  for (const std::string_view text : splitList(options["--stay"])) {
    TRY_ASSIGN(Url home, Url::parse(text));
    homes.push_back(std::move(home));
  }
  Loop loop;
  Swarm swarm(std::move(server), std::move(token), *first, *count, atOnce);
  return loop.run(swarm.run(std::move(homes)));
}

}  // namespace
}  // namespace postern

int main(int argc, char** argv) try {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);

  std::map<std::string, std::string> options;
  for (int i = 1; i + 1 < argc; i += 2) options[argv[i]] = argv[i + 1];
  const auto outcome = postern::runSwarm(std::move(options));
  if (!outcome) std::cerr << "postern-swarm: " << outcome.error().message << '\n';
  return outcome ? 0 : 1;
} catch (const std::exception& problem) {
  std::cerr << "postern-swarm: " << problem.what() << '\n';
  return 1;
}
