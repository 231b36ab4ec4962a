#pragma once

#include <memory>
#include <string>

#include "base/crypto.h"
#include "base/encoding.h"
#include "routing/change_log.h"
#include "server/admin/node_list.h"
#include "server/admin/routes.h"
#include "server/admin/traffic.h"

namespace postern::admin {

// What the status page polls. It asks for one page of the nodes each time, in turn, and is also
// sent those that have changed. So a poll costs the same in any fleet, a change shows at the next
// one, and what is not counted as a change, such as a round trip, is still renewed. Made and used
// on the control loop.
class Status {
 public:
  explicit Status(AdminContext context);

  // `since` is the `version` of an earlier answer, or empty.
  Task<NodeListWriter> report(Page page, std::string since);

 private:
  Task<> addTraffic(NodeListWriter::Format& format, bool mayBeOld);
  Task<> addChanges(NodeListWriter::Format& format, const MachinesByNode& waiting,
                    std::string since);

  AdminContext context_;
  std::shared_ptr<routing::ChangeLog> changes_ = std::make_shared<routing::ChangeLog>();
  std::string run_ = toHex(randomBytes(8)) + "-";  // Another run's versions say nothing here.
  std::shared_ptr<const TrafficByPeer> traffic_;
  Clock::time_point measured_;
};

}  // namespace postern::admin
