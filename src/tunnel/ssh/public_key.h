#pragma once

#include <libssh/libssh.h>

#include <string>

namespace postern::tunnel::ssh {

// "TYPE BASE64", as in authorized_keys and known_hosts.
std::string publicText(ssh_key key);

}  // namespace postern::tunnel::ssh
