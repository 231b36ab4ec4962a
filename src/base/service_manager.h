#pragma once

#include <string_view>

namespace postern {

// Tells systemd that the service has started, and what `systemctl status` should say of it. It may
// be repeated, never waits, and does nothing unless NOTIFY_SOCKET is set.
void notifyReady(std::string_view status);

}  // namespace postern
