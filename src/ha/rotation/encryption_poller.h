#pragma once

#include "async/helper_pool.h"
#include "ha/peers/mesh.h"

namespace postern::rotation {

constexpr std::string_view kEncryptionPath = "/postern/v1/link/encryption";

// Asks which encryption file each API server has loaded. Lives on the control loop.
class EncryptionPoller {
 public:
  struct Outcome {
    // Fault::Unavailable, naming the first that has another.
    [[nodiscard]] Result<> checkAllHave(const std::string& hash) const;
    // Fault::Conflict if one has loaded any, and Fault::Unavailable if one has not said.
    [[nodiscard]] Result<> checkNoneHasFile() const;

    json::Array apiServers;  // Each with its server, url, id, and hash or error.
    std::map<std::string, json::Value> answers;  // Of the other servers, by their addresses.
  };

  // `own` reaches each of this server's API servers, by its URL. `path` is its encryption file's.
  EncryptionPoller(kube::Api& api, std::map<std::string, kube::Api::Sender> own,
                   const peers::Mesh& mesh, std::string path)
      : api_(api), own_(std::move(own)), mesh_(mesh), path_(std::move(path)) {}

  Task<json::Array> askOwn();
  Task<Outcome> askAll();

 private:
  struct Renewal {
    std::string dated;
    Clock::time_point firstSeen;
  };

  Task<> addUnclaimed(json::Array& apiServers);

  kube::Api& api_;
  std::map<std::string, kube::Api::Sender> own_;
  const peers::Mesh& mesh_;
  std::string path_;
  std::map<std::string, Renewal> renewals_;  // The last of each API server's identity Lease.
  HelperPool disk_{"reads of the encryption file", 1, 32};
};

}  // namespace postern::rotation
