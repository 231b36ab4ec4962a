#pragma once

#include "ha/peers/mesh.h"
#include "ha/rotation/retired_tokens.h"
#include "ha/rotation/secrets.h"

// ha/rotation/ replaces the cluster's tokens, CAs and encryption keys while it runs. All servers
// must hold the same ones, so each step of a rotation is an edit to one set of Secrets, which the
// SecretReplicator takes to the other servers.

namespace postern::rotation {

// Keeps this server's secrets the same as the others'. Each change takes the next generation from a
// Lease, and the highest generation wins. Lives on the control loop.
class SecretReplicator {
 public:
  // Of secrets that are to be installed. This server's were made from what its files hold.
  enum class Source : uint8_t { ThisServer, AnotherServer };
  // The server's own copy. Installing also puts it to use.
  struct LocalCopy {
    std::function<Task<Result<Secrets>>()> read;
    std::function<Task<Result<>>(Secrets, Source)> install;
  };
  using Edit = std::function<Task<Result<>>(Secrets&)>;

  // `api` is null with no Kubernetes. A server `mayBeStale` if it has been part of a cluster
  // before.
  SecretReplicator(Secrets secrets, LocalCopy localCopy, peers::Mesh& mesh, kube::Api* api,
                   bool mayBeStale);

  // Takes newer secrets from any server that has them: once, and for ever. If none can give them,
  // it still ends the tokens that the cluster has rotated since.
  Task<Result<>> catchUp();
  Task<> follow();
  // Edits the newest secrets, and waits a little for the servers that are linked to have them.
  Task<Result<>> change(Edit edit);

  // Fails while the cluster may have replaced this server's tokens without its knowing.
  [[nodiscard]] Result<> checkCurrent() const;
  // Whether the cluster confirms that no server has newer secrets.
  Task<bool> hasNewest();
  [[nodiscard]] const Secrets& current() const { return current_; }
  Task<Result<Secrets>> read() const { return localCopy_.read(); }
  // Also notified when the other servers change.
  Signal& changed() { return mesh_.changed(); }
  [[nodiscard]] const peers::Mesh& mesh() const { return mesh_; }

 private:
  struct Proposal {
    int64_t generation = 0;
    std::string server;
    RetiredTokens retired;
    uint64_t version = 0;
  };

  Task<Result<>> inTurn(Task<Result<>> work);
  Task<Result<>> fetchNewer();
  Task<Result<>> catchUpOnce();
  Task<Result<>> changeOnce(const Edit& edit);
  Task<Result<>> adoptProposed(Secrets next, Proposal last, uint64_t version);
  Task<Result<>> retireTokens(auth::JoinPasswords before);
  Task<Result<Proposal>> readProposal();
  Task<Result<uint64_t>> writeProposal(Proposal proposal);
  Task<Result<>> awaitProposed(const Proposal& proposal);
  Task<Result<>> adopt(Secrets secrets, Source source = Source::ThisServer);
  [[nodiscard]] const peers::Link* newestLink() const;

  Secrets current_;
  LocalCopy localCopy_;
  peers::Mesh& mesh_;
  std::optional<store::Collection> leases_;
  bool mayBeStale_;
  bool isBusy_ = false;
  bool isInstalling_ = false;  // It stays set if that fails or is cancelled.
  Signal turnEnded_;
};

// Tells servers with the same tokens from others, and gives nothing away.
std::string digestOfTokens(const auth::JoinPasswords& passwords);

}  // namespace postern::rotation
