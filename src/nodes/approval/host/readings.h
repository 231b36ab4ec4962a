#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"

// What the checks read from other programs and from the kernel. Does no I/O.
namespace postern::host {

constexpr uint16_t kSshPort = 22;

// In what `systemctl show` prints. Empty if it is not there.
std::string_view propertyIn(std::string_view listing, std::string_view name);

// One file of sshd's configuration.
struct SshdFile {
  static SshdFile parse(std::string text);

  std::set<uint16_t> ports;
  std::vector<std::string> includes;  // Absolute patterns.
};

struct TcpSocket {
  // From a row of /proc/net/tcp or tcp6, if that is a listener or an open connection.
  static std::optional<TcpSocket> parse(std::string_view row);

  std::string name;  // What a link in /proc/PID/fd calls it.
  uint16_t port;
  std::optional<Ip> remote;  // Nothing for a listener.
};

}  // namespace postern::host
