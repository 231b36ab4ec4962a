#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "async/concurrency.h"
#include "store/cluster_objects.h"
#include "store/node_record.h"

// nodes/approval/server/ is what the server does with a machine that is not approved yet. Either it
// waits for its name, in the WaitingRoom, or it has joined and is kept from workloads, in
// Quarantine. The join code decides which, and `postern node approve` ends both.

namespace postern::approval {

// The machines that have asked for a name, and need an administrator's word. It is apart from the
// records, so that whoever has a token cannot have a live node's record written. It holds no
// secret and grants nothing. Lives on the control loop.
class WaitingRoom {
 public:
  static constexpr size_t kMostMachines = 1000;
  static constexpr size_t kMostForOneName = 4;

  struct Machine {
    std::string node;
    std::string fingerprint;  // Of the key in its certificate request.
    std::string from;
    WallTime since;
    WallTime seen;
  };
  using Machines = std::vector<Machine>;

  // A machine is forgotten once it has not asked for `lifetime`. With an API, each is also put in
  // a Lease, for the other servers to show.
  WaitingRoom(kube::Api* api, Duration lifetime);

  // False if there is no place for it. Where there is none, the address with the most machines
  // loses its newest, unless that is about as many as this one's address has.
  Task<bool> enter(std::string node, std::string fingerprint, std::string from);
  // Takes out one machine, or with no fingerprint all that ask for the name.
  Task<> dismiss(std::string node, std::string fingerprint);
  // The same for what another server has decided, whose Leases are that server's to delete.
  void noteRecord(const store::NodeRecord& record);

  // Those of every server, for one name or with none for all; by name, and then oldest first.
  Task<Result<Machines>> list(std::string node);
  // Those that have asked this server.
  [[nodiscard]] Machines listOwn(const std::string& node) const;

  // Whether a machine may be asking that is not listed, for lack of a place.
  [[nodiscard]] bool hasLatelyOverflowed() const { return Clock::now() < overflowsUntil_; }

  // Never ends.
  Task<> sweep();

 private:
  struct Place {
    Machine machine;
    std::string origin;  // Whose share it uses: where it first asked from.
    uint64_t arrival = 0;
    Clock::time_point nextWrite;
  };
  struct Leased {
    std::string name;
    uint64_t version;
    std::optional<Machine> machine;  // Nothing if it is out of date, or damaged.
  };

  // Among those that wait for one name, or with none among all.
  [[nodiscard]] std::optional<Machine> toDisplace(const std::string& node,
                                                  const std::string& origin) const;
  void noteOverflow(const std::string& node, const std::string& from);
  [[nodiscard]] bool isCurrent(const Machine& machine) const;
  Task<Result<>> writeLease(Machine machine);
  Task<Result<std::vector<Leased>>> readLeases(std::string node);

  kube::Api* api_;
  std::optional<store::Collection> leases_;
  Duration lifetime_;
  std::map<std::string, Place> places_;  // By the names of their Leases.
  uint64_t arrivals_ = 0;
  uint64_t turnedAway_ = 0;
  Clock::time_point overflowsUntil_;
  TaskSet dismissing_;
};

// The key that an administrator means by `given`, which is a whole fingerprint, the start of a
// waiting one, or nothing. Empty if nothing is given and nobody waits. `reserved` is the key that
// was approved before, if any: no other takes its place unless it is named.
Result<std::string> chooseKey(const WaitingRoom::Machines& machines, const std::string& reserved,
                              const std::optional<std::string>& given);

}  // namespace postern::approval
