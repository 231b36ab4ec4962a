#include "base/log.h"
#include "cli/admin_client.h"
#include "cli/announcing_dialer.h"
#include "net/listener.h"
#include "net/relay.h"

namespace postern::cli {
namespace {

Task<> forwardOne(AnnouncingDialer& dialer, Descriptor accepted) {
  Socket local(std::move(accepted), Socket::Kind::Tcp);
  const auto remote = co_await dialer.dial();
  if (!remote) {
    log::warning("{}", remote.error().message);
  } else if (const auto relayed = co_await relay(local, *remote->stream); !relayed) {
    log::debug("a connection was cut: {}", relayed.error().message);
  }
}

Task<Result<>> forwardAll(const Settings& settings) {
  const std::string local = settings.text("local-port");
  CO_TRY_ASSIGN(const HostPort listen,
                HostPort::parse(local.contains(':') ? local : "127.0.0.1:" + local));
  CO_TRY_ASSIGN(const HostPort target, HostPort::parse(settings.text("target")));
  CO_TRY_ASSIGN(const auto client, AdminClient::open(settings));
  CO_TRY_ASSIGN(const auto listener, Listener::onTcp(listen));
  CO_TRY(
      print(fmt::format("Forwarding from {} to {}\n", listener->address().text(), target.text())));
  AnnouncingDialer dialer(*client, target);
  TaskSet connections;
  for (;;) connections.spawn(forwardOne(dialer, co_await listener->accept()));
}

Result<> runForward(const Settings& settings) {
  return Loop().run(race(then<Result<>>(untilInterrupted(), {}), forwardAll(settings)));
}

}  // namespace

Command forwardCommand() {
  return {"forward",
          "Forward a port on this machine's loopback to NODE:PORT",
          {"local-port", "target"},
          AdminClient::options(),
          runForward};
}

}  // namespace postern::cli
