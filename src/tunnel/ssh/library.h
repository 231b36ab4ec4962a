#pragma once

#include <libssh/callbacks.h>
#include <libssh/libssh.h>
#include <libssh/server.h>

#include "base/error.h"
#include "base/shared_library.h"

// libssh, loaded when it is first needed. Only this folder's .cc files include this.
namespace postern::tunnel::ssh {

// clang-format off
#define POSTERN_LIBSSH_FUNCTIONS(EACH)                                                            \
  EACH(ssh_new) EACH(ssh_free) EACH(ssh_options_set) EACH(ssh_set_blocking) EACH(ssh_set_counters) \
  EACH(ssh_connect) EACH(ssh_get_server_publickey) EACH(ssh_userauth_publickey)                   \
  EACH(ssh_get_error) EACH(ssh_get_status) EACH(ssh_get_poll_flags) EACH(ssh_send_keepalive)      \
  EACH(ssh_event_new) EACH(ssh_event_free) EACH(ssh_event_dopoll) EACH(ssh_event_add_session)     \
  EACH(ssh_event_remove_session) EACH(ssh_set_message_callback) EACH(ssh_channel_close)           \
  EACH(ssh_channel_new) EACH(ssh_channel_free) EACH(ssh_channel_open_forward)                     \
  EACH(ssh_set_channel_callbacks) EACH(ssh_remove_channel_callbacks) EACH(ssh_channel_write)      \
  EACH(ssh_channel_window_size) EACH(ssh_channel_read_nonblocking) EACH(ssh_channel_send_eof)     \
  EACH(ssh_pki_generate) EACH(ssh_pki_import_privkey_base64) EACH(ssh_pki_export_privkey_base64)  \
  EACH(ssh_pki_export_pubkey_base64) EACH(ssh_key_type) EACH(ssh_key_type_to_char)                \
  EACH(ssh_key_free) EACH(ssh_string_free_char)
// clang-format on

struct Library {
  POSTERN_LIBSSH_FUNCTIONS(POSTERN_DECLARE_FUNCTION)
};

// Blocks the first time.
Result<> loadLibrary();
// Only after that has succeeded.
const Library& lib();

// "TYPE BASE64", as in authorized_keys and known_hosts.
std::string publicText(ssh_key key);

}  // namespace postern::tunnel::ssh
