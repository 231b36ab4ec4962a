#pragma once

#include <libssh/callbacks.h>
#include <libssh/libssh.h>

#include "tunnel/ssh/connection.h"

namespace postern::tunnel::ssh {

// One forwarded channel. It may outlive its connection, and then fails with that one's reason.
//
// libssh reopens a channel's window whenever anything is taken from it, and buffers output without
// bound. So data is left with it while the reader is behind, and none is given to it while any is
// unsent.
class Channel final : public Stream {
 public:
  explicit Channel(Connection& connection);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel() override;

  Task<Result<>> open(HostPort target);

  Task<Result<Bytes>> read() override;
  Task<Result<>> write(Bytes bytes) override;
  Task<Result<>> closeWrite() override;
  Task<Error> untilUnwritable() override;

  // For the connection, as it ends and as it is destroyed.
  void cut(const Error& why);
  void detach();

 private:
  // Gives how much it has taken: all, or nothing.
  size_t offer(std::string_view data);
  void takeWithheld();

  Connection* connection_;  // Null once it is gone, and the channel has then been cut.
  ssh_channel channel_;
  ssh_channel_callbacks_struct callbacks_{};
  bool opening_ = false;
  ByteQueue received_;
  size_t withheld_ = 0;  // What libssh holds for it.
  bool takingWithheld_ = false;
  bool endReceived_ = false;
  std::optional<Error> closed_;
  Signal readable_;
  Signal closing_;
};

}  // namespace postern::tunnel::ssh
