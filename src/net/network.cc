#include "net/network.h"

#include <netdb.h>

#include <algorithm>

#include "async/concurrency.h"
#include "base/text.h"
#include "net/socket_address.h"

namespace postern {
namespace {

// How long one address may stay silent while others are left to try.
constexpr Duration kPatiencePerAddress = 3s;

Result<std::vector<Ip>> lookUp(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  if (const int code = ::getaddrinfo(host.c_str(), nullptr, &hints, &list); code != 0) {
    return fail(Fault::Unreachable, "look up {}: {}", host, lowerCase(gai_strerror(code)));
  }
  std::vector<Ip> addresses;
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    const auto ip = ipOf(entry->ai_addr);
    if (ip && std::ranges::count(addresses, *ip) == 0) addresses.push_back(*ip);
  }
  ::freeaddrinfo(list);
  return addresses;
}

}  // namespace

Task<Result<std::vector<Ip>>> Network::resolve(std::string host) {
  if (const auto ip = Ip::parse(host)) co_return std::vector{*ip};
  co_return co_await lookups_.run([host] { return lookUp(host); });
}

Task<Result<std::unique_ptr<Socket>>> Network::dial(HostPort target,
                                                    std::optional<uint16_t> largestSegment) {
  CO_TRY_ASSIGN(auto addresses, co_await resolve(target.host));
  co_return co_await dial(std::move(addresses), target.port,
                          largestSegment.value_or(largestSegment_));
}

Task<Result<std::unique_ptr<Socket>>> Network::dial(std::vector<Ip> addresses, uint16_t port,
                                                    uint16_t largestSegment) {
  std::vector<std::string> failures;
  Cause cause = Cause::Other;
  for (const Ip& address : addresses) {
    auto attempt = Socket::connect(address, port, largestSegment);
    if (&address != &addresses.back()) {
      attempt = withTimeout(kPatiencePerAddress, "a dial", std::move(attempt));
    }
    auto socket = co_await attempt;
    if (socket) co_return socket;
    failures.push_back(socket.error().message);
    if (cause == Cause::Other) cause = socket.error().cause;
  }
  co_return fail(Error{Fault::Unreachable, joinWith(failures, "; ")}.with(cause));
}

}  // namespace postern
