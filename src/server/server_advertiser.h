#pragma once

#include "ha/peers/mesh.h"
#include "nodes/join/server/routes.h"
#include "tunnel/native/protocol.h"

namespace postern::server {

// What agents and the `kubernetes` Service are told of this server and the others. Lives on the
// control loop.
class ServerAdvertiser {
 public:
  struct Greeting {
    std::string hello;
    std::string refusal;  // Empty while it takes new tunnels.
  };

  ServerAdvertiser(peers::Mesh& mesh, const routing::Directory& directory,
                   const std::string& program);

  void useAuthorities(const pki::Chain& serverAuthorities, const pki::Chain& clientAuthorities);
  // Has agents open their tunnels elsewhere, for as long as another server serves.
  void leave();
  // Ends once they have, or cannot.
  Task<> untilTunnelsReplaced() const;

  // These never end.
  Task<> followMesh();
  // `shed` is told whether clients are to go elsewhere, as only other servers are ready.
  Task<> followHealth(std::function<bool()> isReady, std::function<void(bool)> shed);
  Task<> keepServiceEndpoints(kube::Api& api);

  // For any loop.
  [[nodiscard]] const Published<join::Servers>& servers() const { return published_; }
  [[nodiscard]] std::shared_ptr<const Greeting> greeting() const { return greeting_.get(); }

 private:
  void update();

  peers::Mesh& mesh_;
  const routing::Directory& directory_;
  tunnel::native::Hello hello_;
  bool isShedding_ = false;
  join::Servers servers_;
  Signal serversChanged_;
  Published<join::Servers> published_;
  Published<Greeting> greeting_;
  TaskSet greetingAll_;
};

}  // namespace postern::server
