#include "target.h"

#include <array>
#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <thread>

#include "bulk.h"
#include "datagrams.h"
#include "protocol.h"
#include "ticks.h"

namespace postern::load {
namespace {

// Longer than any stream is left unread on purpose; frees those that a tunnel forgets to close.
constexpr std::chrono::seconds kTargetPatience{60};

void echoBack(const Socket& socket) {
  std::array<std::byte, 4096> buffer{};
  while (const size_t count = socket.read(buffer)) socket.write(std::span(buffer).first(count));
}

void serveStream(const Socket& socket) {
  socket.setPatience(kTargetPatience);
  const auto request = socket.receive<Request>();
  switch (request.service) {
    case Service::Echo:
      socket.send(request);
      echoBack(socket);
      break;
    case Service::Source: flood(socket); break;
    case Service::Sink:
      socket.send(meter(socket, request.window));
      drain(socket);  // Closing with unread input would reset the stream and lose the answer.
      break;
    case Service::Tally: socket.send(drain(socket)); break;
    case Service::Ticker: sendTicks(socket, request.window.length); break;
    case Service::Timer: printTicks(socket, request.window.length); break;
    case Service::Sprayer: sprayDatagrams(socket, request.window); break;
  }
}

// Threads are kept and wait in accept(), because starting one costs as much as a whole dial.
[[noreturn]] void acceptStreams(const Listener& listener, std::atomic<int>& waiting) {
  for (;;) {
    const Socket socket = listener.accept();
    if (--waiting == 0) {
      ++waiting;
      std::thread(acceptStreams, std::cref(listener), std::ref(waiting)).detach();
    }
    try {
      serveStream(socket);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the client reports it.
    }
    ++waiting;
  }
}

}  // namespace

void serveTarget(const Listener& listener) {
  static std::atomic<int> waiting = 1;
  acceptStreams(listener, waiting);
}

}  // namespace postern::load
