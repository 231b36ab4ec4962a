#include "swarm.h"

#include <algorithm>
#include <iostream>
#include <list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "agent/agent.h"
#include "async/heap_trimming.h"
#include "base/crypto.h"
#include "nodes/join/client/join_client.h"
#include "nodes/join/protocol.h"
#include "resident.h"
#include "tunnel/native/agent_end.h"

namespace postern::swarm {
namespace {

constexpr int kMostTries = 20;

// In one write, since a server in this process may log to the same file.
void say(const std::string& line) { std::cout << line + '\n' << std::flush; }

class Swarm {
 public:
  Swarm(Options options, auth::Token token, MemoryLinks* links)
      : options_(std::move(options)),
        token_(std::move(token)),
        nodes_(options_.count),
        shared_{options_, network_, links} {}

  Task<Result<>> run() {
    CO_TRY_ASSIGN(const auto authorities, co_await fetchAuthorities());
    trust_.emplace(authorities);
    if (options_.sharesJoins) {
      CO_TRY_ASSIGN(sharedJoinClient_, newJoinClient());
    }
    if (staysOn()) {
      background_.spawn(report());
      background_.spawn(keepHeapTrimmed());
    }
    CO_TRY(co_await forEachNode(&Swarm::joinNode));
    sharedJoinClient_.reset();
    say(fmt::format("joined {}", nodes_.size()));
    CO_TRY(co_await readLine());
    CO_TRY(co_await forEachNode(&Swarm::connectNode));
    say(fmt::format("connected {}", nodes_.size()));
    while (const auto line = co_await readLine()) obey(*line);
    co_return outcome_;
  }

 private:
  struct Certificates {
    std::optional<pki::Credential> kubelet;
    std::optional<pki::Credential> kubeProxy;
  };
  using Step = Task<Result<>> (Swarm::*)(size_t);

  Task<Result<>> forEachNode(Step step) {
    next_ = 0;
    TaskSet lanes;
    for (size_t i = 0; i < options_.atOnce; ++i) lanes.spawn(runLane(step));
    co_await lanes.untilEmpty();
    co_return outcome_;
  }

  Task<> runLane(Step step) {
    while (outcome_ && next_ < nodes_.size()) {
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

  // Unless they are shared, the same connections and requests as an agent's first join.
  Task<Result<>> joinNode(size_t index) {
    std::shared_ptr<join::JoinClient> client = sharedJoinClient_;
    if (!client) {
      CO_TRY(co_await fetchAuthorities());
      CO_TRY_ASSIGN(client, newJoinClient());
      CO_TRY(co_await client->fetchClientAuthorities());
    }
    const join::JoinClient::Claim claim{nameOfNode(options_.first + index),
                                        sha256(fmt::format("{} {}", secret_, index))};
    const auto request = [&](std::string_view purpose) {
      return client->requestCertificate(purpose, claim, pki::Key::generate());
    };
    if (!staysOn()) CO_TRY(co_await request(join::kKubeletServing));
    if (!staysOn() || options_.needsKubeProxyCertificate()) {
      CO_TRY_ASSIGN(nodes_[index].kubeProxy, co_await request(join::kKubeProxyClient));
    }
    CO_TRY_ASSIGN(nodes_[index].kubelet, co_await request(join::kKubeletClient));
    co_return {};
  }

  Task<Result<pki::Chain>> fetchAuthorities() {
    return join::fetchPinnedAuthorities(network_, options_.server, {}, token_.pin);
  }

  Result<std::shared_ptr<join::JoinClient>> newJoinClient() {
    TRY_ASSIGN(auto context, tls::Context::forClient(trust_));
    return std::make_shared<join::JoinClient>(
        network_, http::Endpoint{options_.server, std::move(context)}, "k3s", token_);
  }

  [[nodiscard]] Result<tls::Context> newContext(size_t index, Program program) const {
    const Certificates& held = nodes_[index];
    return tls::Context::forClient(trust_,
                                   program == Program::KubeProxy ? held.kubeProxy : held.kubelet);
  }

  Task<Result<>> connectNode(size_t index) {
    if (staysOn()) {
      co_await residents_
          .emplace_back(shared_, options_.first + index,
                        std::bind_front(&Swarm::newContext, this, index))
          .start();
      co_return {};
    }
    CO_TRY_ASSIGN(auto context, newContext(index, Program::Agent));
    const http::Endpoint endpoint{options_.server, std::move(context)};
    CO_TRY_ASSIGN(http::Link link, co_await http::connectTo(
                                       network_, endpoint, std::string(tunnel::native::kAlpnName)));
    const auto greeting = std::make_shared<std::optional<Result<>>>();
    background_.spawn(hold(std::move(link.stream), greeting));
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

  Task<Result<std::string>> readLine() {
    return input_.run([]() -> Result<std::string> {
      if (std::string line; std::getline(std::cin, line)) return line;
      return fail(Fault::Broken, "the input ended");
    });
  }

  void obey(const std::string& line) {
    if (line == "restart") std::ranges::for_each(residents_, &Resident::restartWatches);
    if (line == "cut" && shared_.links != nullptr) shared_.links->cutAll();
  }

  Task<> report() const {
    for (std::string told;; co_await sleepFor(100ms)) {
      if (const std::string now = shared_.tally.text(); std::exchange(told, now) != now) say(now);
    }
  }

  [[nodiscard]] bool staysOn() const { return !options_.homes.empty(); }

  Options options_;
  auth::Token token_;
  std::string secret_ = randomSecret();
  std::vector<Certificates> nodes_;
  std::optional<pki::Trust> trust_;
  Network network_;
  std::shared_ptr<join::JoinClient> sharedJoinClient_;
  HelperPool input_{"reads", 1, 1};
  size_t next_ = 0;
  Result<> outcome_;
  Signal progress_;
  Resident::Shared shared_;
  std::list<Resident> residents_;
  TaskSet background_;
};

Result<> runToEnd(Flags flags, MemoryLinks::Accept accept) {
  TRY_ASSIGN(Options options, Options::from(std::move(flags)));
  TRY_ASSIGN(auth::Token token, auth::Token::load(options.tokenFile));
  Loop loop;
  std::optional<MemoryLinks> links;
  if (accept) links.emplace(std::move(accept));
  Swarm swarm(std::move(options), std::move(token), links ? &*links : nullptr);
  return loop.run(swarm.run());
}

}  // namespace

int run(Flags flags, MemoryLinks::Accept accept) try {
  const Result<> outcome = runToEnd(std::move(flags), std::move(accept));
  if (!outcome) std::cerr << "postern-swarm: " << outcome.error().message << '\n';
  return outcome ? 0 : 1;
} catch (const std::exception& problem) {
  std::cerr << "postern-swarm: " << problem.what() << '\n';
  return 1;
}

}  // namespace postern::swarm
