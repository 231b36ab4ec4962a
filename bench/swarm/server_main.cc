// The real server and a swarm in one process. The tunnels are in memory, so no limit on open files
// bounds their number. The joins still take the server's port.
//
//   postern-swarm-server SWARM_FLAGS -- SERVER_FLAGS
#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <set>
#include <span>
#include <string>
#include <thread>
#include <utility>

#include "base/log.h"
#include "cli/server_options.h"
#include "cli/settings_loader.h"
#include "server/server.h"
#include "swarm.h"

namespace postern::swarm {
namespace {

constexpr size_t kMostConnections = 1'000'000;

Result<server::Config> serverConfigOf(const Flags& flags) {
  cli::Settings given;
  for (const auto& [name, value] : flags) given.set(name, {value});
  std::vector<cli::Option> options = cli::serverOptions();
  options.push_back({"config"});
  TRY_ASSIGN(const cli::Settings settings,
             cli::completeSettings(
                 std::move(given), options, [] { return std::set<std::string>(); }, std::getenv));
  TRY_ASSIGN(server::Config config, cli::serverConfigFrom(settings));
  config.gateway.mostConnections = kMostConnections;  // It was fitted to the open files.
  return config;
}

Result<> serveSwarm(const Flags& swarmFlags, const Flags& serverFlags) {
  TRY_ASSIGN(server::Config config, serverConfigOf(serverFlags));
  const auto startSwarm = [&swarmFlags](const server::Listening& listening) {
    std::thread([swarmFlags, accept = listening.accept] {
      pthread_setname_np(pthread_self(), "agents");
      std::_Exit(run(swarmFlags, accept));
    }).detach();
  };
  return Loop().run(server::run(std::move(config), startSwarm));
}

}  // namespace
}  // namespace postern::swarm

// Whichever side ends first ends the process, with no destructor run under the other.
int main(int argc, char** argv) try {
  using namespace postern;
  std::signal(SIGPIPE, SIG_IGN);
  const std::span words(argv + 1, argv + argc);
  const auto divider = std::ranges::find(words, std::string_view("--"));
  const log::Session logging(log::Level::Warning);
  const Result<> outcome = divider == words.end()
                               ? fail(Fault::Invalid, "the server's flags must follow --")
                               : swarm::serveSwarm(swarm::flagsIn({words.begin(), divider}),
                                                   swarm::flagsIn({divider + 1, words.end()}));
  if (!outcome) std::cerr << "postern-swarm-server: " << outcome.error().message << '\n';
  std::_Exit(outcome ? 0 : 1);
} catch (const std::exception& problem) {
  std::cerr << "postern-swarm-server: " << problem.what() << '\n';
  std::_Exit(1);
}
