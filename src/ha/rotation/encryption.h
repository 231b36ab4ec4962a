#pragma once

#include "base/last_failure.h"
#include "ha/rotation/encryption_file.h"
#include "ha/rotation/encryption_poller.h"
#include "ha/rotation/rewriter.h"
#include "ha/rotation/secret_replicator.h"

namespace postern::rotation {

// Takes the encryption of Secrets from stage to stage. All that it has begun is in the shared
// secrets, so it goes on after a restart. Lives on the control loop.
class Encryption {
 public:
  // k3s's body.
  struct Request {
    static Result<Request> from(const json::Value& body);

    std::string stage;
    bool enables = false;  // If there is no stage.
    bool force = false;
    bool keepsKeys = false;
  };

  // `path` is that of the file which the API servers are told to load.
  Encryption(SecretReplicator& replicator, kube::Api& api,
             std::map<std::string, kube::Api::Sender> apiServers, std::string path)
      : replicator_(replicator),
        api_(api),
        poller_(api, std::move(apiServers), replicator.mesh(), std::move(path)) {}

  Task<Result<>> configure(Request request);
  Task<Result<json::Value>> status();
  // This server's part of that, for the others.
  Task<json::Value> ownStatus();
  // Does the rewriting that this server has taken on. Never ends.
  Task<> work();

 private:
  Task<Result<>> edit(const Request& request, Secrets& secrets);
  Result<> editStage(const Request& request, EncryptionFile& file, State& state) const;
  Task<Result<>> checkLoaded(const Secrets& secrets);
  Task<> untilGenerationAfter(int64_t generation);
  Task<> stepUntilDone(Secrets secrets);
  Task<Result<>> step(const Secrets& secrets);
  [[nodiscard]] json::Object progress() const;

  SecretReplicator& replicator_;
  kube::Api& api_;
  EncryptionPoller poller_;
  std::optional<Rewriter> rewriter_;
  LastFailure trouble_;
};

}  // namespace postern::rotation
