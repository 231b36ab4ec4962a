#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "async/concurrency.h"
#include "tunnel/dialer.h"
#include "tunnel/native/resumption/resumable_stream.h"
#include "tunnel/native/resumption/server_run.h"

namespace postern::tunnel::native {

// An agent's resumable streams, with their connections to targets. It outlives each tunnel.
class AgentStreams {
 public:
  // Takes the CONNECT's stream, once that has been answered.
  using Adopter = std::move_only_function<void(std::unique_ptr<Stream>)>;

  AgentStreams();

  // Tells this run of the agent from any other with the same key. Never zero.
  [[nodiscard]] uint32_t instance() const { return instance_; }
  // Those whose targets are still connected.
  [[nodiscard]] size_t openCount() const { return account_->open; }
  // With those whose end has yet to reach their server.
  [[nodiscard]] size_t size() const { return streams_.size(); }
  [[nodiscard]] const Account& account() const { return *account_; }

  Result<Adopter> begin(const StreamTag& tag, std::unique_ptr<Stream> target);
  // Fault::NotFound if there is no such stream.
  Result<Adopter> resume(const std::string& id);

  // From each hello.
  void noteServers(std::vector<ServerRun> runs);

  // For when no server will take this node's tunnel again.
  void giveUpDetached(const Error& why);
  // Ends once the servers know, or after a second.
  Task<> resetAll();

 private:
  Task<> keep(std::string id, std::shared_ptr<ResumableStream> stream);
  Task<> watchForOrphaning(const std::string& id, ResumableStream& stream);

  uint32_t instance_;
  std::shared_ptr<Account> account_ = std::make_shared<Account>();
  std::unordered_map<std::string, std::shared_ptr<ResumableStream>> streams_;
  std::vector<ServerRun> servers_;
  TaskSet keeping_;
  TaskSet relaying_;
};

}  // namespace postern::tunnel::native
