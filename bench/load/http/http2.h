// HTTP/2 over TLS. Its windows never close, so a reader that is slow holds the server back by TCP
// alone, and a proxy that trusts the windows will show it in its memory.
#pragma once

#include <nghttp2/nghttp2.h>

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "connection.h"
#include "tls.h"

namespace postern::load {

class Http2Connection final : public Connection {
 public:
  explicit Http2Connection(const Endpoint& endpoint);

 private:
  int32_t queueRequest() override;
  std::string takeOutput() override;
  void parse(std::string_view input) override;

  void startSession();

  Tls tls_;
  std::vector<std::pair<std::string, std::string>> headers_;
  std::unique_ptr<nghttp2_session, decltype(&nghttp2_session_del)> session_{nullptr,
                                                                            nghttp2_session_del};
};

}  // namespace postern::load
