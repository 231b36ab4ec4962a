#include "ticks.h"

#include <chrono>
#include <cstdio>
#include <thread>

namespace postern::load {
namespace {

constexpr std::chrono::milliseconds kBetweenTicks{50};

double secondsAt(Clock::time_point time) {
  return std::chrono::duration<double>(time.time_since_epoch()).count();
}

}  // namespace

void sendTicks(const Socket& socket, Clock::duration length) {
  for (const auto end = Clock::now() + length; Clock::now() < end;) {
    socket.send(Clock::now());
    std::this_thread::sleep_for(kBetweenTicks);
  }
}

void printTicks(const Socket& socket, Clock::duration length) {
  for (const auto end = Clock::now() + length; Clock::now() < end && socket.awaitInput(end);) {
    const auto sent = socket.receive<Clock::time_point>();
    std::printf("tick %.6f %.6f\n", secondsAt(sent), secondsAt(Clock::now()));
  }
}

}  // namespace postern::load
