#include "base/service_manager.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <string>
#include <system_error>

#include "base/descriptor.h"
#include "base/log.h"
#include "base/text.h"

namespace postern {

void notifyReady(std::string_view status) {
  const char* variable = std::getenv("NOTIFY_SOCKET");
  const std::string_view path = variable != nullptr ? variable : "";
  if (path.empty()) return;
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof(address.sun_path) || (path[0] != '/' && path[0] != '@')) {
    log::warning("cannot notify systemd: NOTIFY_SOCKET does not name a Unix socket");
    return;
  }
  path.copy(address.sun_path, path.size());
  if (path[0] == '@') address.sun_path[0] = '\0';  // An abstract name.

  // A status may quote a server, and a line break in it would start another instruction.
  const std::string message = "READY=1\nSTATUS=" + printable(status, 512);
  const Descriptor socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket ||
      ::sendto(socket.get(), message.data(), message.size(), MSG_NOSIGNAL,
               reinterpret_cast<const sockaddr*>(&address),
               static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size())) < 0) {
    log::warning("cannot notify systemd: {}", std::generic_category().message(errno));
  }
}

}  // namespace postern
