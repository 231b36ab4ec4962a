#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/address.h"
#include "base/time.h"
#include "net/stream.h"

namespace postern::tunnel {

// The host in a dial that means the node's own loopback.
constexpr std::string_view kLoopback = "localhost";
// There, the port that means its agent's host checks. No ordinary dial may name it.
constexpr uint16_t kInspectionPort = 0;

// These hold for a tunnel of any protocol.
constexpr uint32_t kMostStreams = 4096;
// A dial to a pod is refused once so many are open, which keeps the rest for the kubelet.
constexpr uint32_t kMostStreamsForPods = kMostStreams / 4 * 3;
constexpr Duration kLongestSilence = 25s;

inline Result<> checkStreamLimit(size_t open) {
  if (open < kMostStreams) return {};
  return fail(Fault::Busy, "the tunnel is at its limit of {} streams", kMostStreams);
}

using DialResult = Result<std::unique_ptr<Stream>>;
using DialFunction = std::function<Task<DialResult>(HostPort)>;

// Names a resumable stream. Empty for any other.
struct StreamTag {
  [[nodiscard]] bool opens() const { return !id.empty() && !resumes; }

  std::string id;
  bool resumes = false;
  Duration timeout{};  // If it opens: how long it may be without a tunnel.
  std::string node;    // If it opens through another server: the only one that may have it.
};

// What a kind of tunnel is called, and what it can always do. docs/reference/tunnels.md has the
// table.
struct Protocol {
  std::string_view via;
  std::string_view name;
  bool halfClose = false;
  bool dialResult = false;
  bool flowControl = false;
  bool reset = false;
};

// One tunnel, whatever its protocol. It belongs to the loop that holds its connection.
class Dialer {
 public:
  // Both ways, since the tunnel opened.
  struct Traffic {
    uint64_t total = 0;  // With all headers. Zero if it is not known.
    uint64_t streams = 0;
    uint64_t packets = 0;
    uint64_t api = 0;
  };
  struct Health {
    size_t streams = 0;
    Duration roundTrip{};  // Zero if it is not known.
    Traffic traffic;
  };

  virtual ~Dialer() = default;
  // Ends once the far end has connected, if the protocol can tell. The task, once started, and the
  // stream may outlive the dialer.
  virtual Task<DialResult> dial(HostPort target) = 0;
  // The same, or with a tag one leg of a resumable stream. Fault::NotFound says that the agent does
  // not have the stream to resume.
  virtual Task<DialResult> dialTagged(HostPort target, StreamTag tag) {
    if (tag.resumes) co_return fail(Fault::NotFound, "this tunnel resumes no streams");
    co_return co_await dial(std::move(target));
  }
  // Passes on the server's hello, if the protocol has one.
  virtual void greet(const std::string& /*hello*/) {}
  // One of the constants, which outlive it.
  [[nodiscard]] virtual const Protocol& protocol() const = 0;
  // Tells one run of an agent from another. Zero unless it resumes streams.
  [[nodiscard]] virtual uint32_t instance() const { return 0; }
  [[nodiscard]] virtual Health health() const = 0;
  // Ends the tunnel, and tells the agent why.
  virtual void hangUp(std::string reason) = 0;
};

}  // namespace postern::tunnel
