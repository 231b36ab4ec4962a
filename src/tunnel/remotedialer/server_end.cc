#include "tunnel/remotedialer/server_end.h"

namespace postern::tunnel::remotedialer {

Task<DialResult> ServerEnd::dial(HostPort target) {
  CO_TRY(checkRoom());
  send({++lastId_, Type::Connect}, "tcp/" + target.text());
  co_return open(lastId_);
}

Result<> ServerEnd::onConnect(int64_t /*id*/, std::string_view /*target*/) {
  return fail(Fault::Forbidden, "a node may not dial through its tunnel");
}

}  // namespace postern::tunnel::remotedialer
