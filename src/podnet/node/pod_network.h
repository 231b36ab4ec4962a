#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "async/concurrency.h"
#include "async/helper_pool.h"
#include "podnet/messages.h"
#include "podnet/node/lan/lan.h"
#include "podnet/node/machine/machine.h"
#include "podnet/node/router.h"

// podnet/node/ is a node's side of the pod network. The Router moves its packets, and the rest sets
// the machine up as the server's assignment says.
namespace postern::podnet {

// It does nothing until a server opens a packet stream, and then outlasts each tunnel.
class PodNetwork {
 public:
  struct Settings {
    lan::Settings lan;
    std::string cniFolder;
    bool savesAlways = false;  // And not only if it has neighbours.
    // Keeps the text for the next agent. It is empty if there is nothing to keep.
    std::function<Task<Result<>>(std::string)> save;
  };

  explicit PodNetwork(Settings settings);

  // With what the last agent saved, which is followed if no server speaks soon.
  void start(std::string saved);
  // As a server's hello says.
  void noteServer(bool hasPodNetwork);
  // Ends with the stream.
  Task<> serveServer(Stream& stream);
  // Leaves the ports and the saved text to the next agent. Packets go on.
  void handOver();

  // None until a server, or what was saved, has given some.
  [[nodiscard]] std::vector<Cidr> ownRanges() const;
  Signal& changed() { return changed_; }

 private:
  Result<> onAssignment(std::string_view message);
  void follow(Assignment assignment);
  void leaveIfServerHasNone();
  Task<> keepSaved(std::string saved);
  [[nodiscard]] std::string toSave() const;
  Task<Result<>> serveNeighbour(Stream& stream, std::vector<Cidr> ranges);
  void askAbout(std::vector<Neighbour> neighbours);
  Task<> keepSetUp();
  Task<Result<>> setUp(Assignment assignment);
  Task<> serveDevice(Descriptor device);

  Settings settings_;
  Router router_;
  std::optional<Assignment> assignment_;
  NodeStatus status_;
  bool hasDevice_ = false;
  Layout layout_;  // As the machine was last set up.
  HelperPool helper_{"setting the pod network up", 1, 1};
  size_t serverStreams_ = 0;
  bool serverHasNone_ = false;
  Signal changed_;
  lan::Lan lan_;
  TaskSet saving_;
  TaskSet running_;
};

}  // namespace postern::podnet
