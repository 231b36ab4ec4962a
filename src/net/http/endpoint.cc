#include "net/http/endpoint.h"

#include "net/http/handshake.h"

namespace postern::http {

Task<Result<Link>> connectTo(Network& network, Endpoint endpoint, std::string protocols) {
  auto dial = network.dial(firstHopOf(endpoint));
  return connectBy(std::move(dial), std::move(endpoint), std::move(protocols));
}

Task<Result<std::unique_ptr<Stream>>> dialThrough(Network& network, std::optional<Url> proxy,
                                                  HostPort server,
                                                  std::optional<uint16_t> largestSegment) {
  CO_TRY_ASSIGN(std::unique_ptr<Stream> stream,
                co_await network.dial(proxy ? proxy->authority : server, largestSegment));
  if (!proxy) co_return stream;
  co_return co_await throughProxy(std::move(stream), *proxy, server);
}

}  // namespace postern::http
