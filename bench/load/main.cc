// postern-load: both ends of the benchmark's traffic. It shares no code with Postern, so a change
// to Postern cannot move the yardstick.

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <future>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "client.h"
#include "datagrams.h"
#include "delay_line.h"
#include "flags.h"
#include "http/commands.h"
#include "target.h"
#include "ticks.h"

namespace postern::load {
namespace {

constexpr const char* kUsage = R"(usage: postern-load COMMAND [--FLAG VALUE]...

  target      --listen IP:PORT             serve echo, source and sink on one port
  delay-line  --delay S [--loss SHARE]     join two new tun devices, near and far, S each way

  download | upload [--streams N]          bulk streams, from the target or to it
  datagrams   [--size BYTES]               UDP datagrams from the target, at its full rate
  echo        [--interval S]               round trips of 64 bytes, one at a time or on a schedule
  echo-beside --bulk download|upload [--interval S]
                                           round trips on a schedule, beside a bulk stream
  dial                                     dial, echo and close, one at a time
  half-close                               fail unless an answer follows end of input
  stall       [--streams N] [--hold S]     fill streams that nobody reads, then keep them open
  ticks       --way download|upload        a trickle, whose receiver prints when each part arrived

The clients print their figures as JSON, and take:
  --address IP:PORT|/PATH                  where to connect
  --connect HOST:PORT                      what to ask for, if that address is a CONNECT proxy
  --warmup S  --seconds S                  how long to run before counting, and while counting
  --patience S                             fail when a stream stands still for this long

  get         [--cpu-of PID]               keep GETs in flight, and read a proxy's CPU clock
  probe       [--interval S]               GETs on a schedule, answered or not
  flood                                    keep GETs in flight, until input arrives or time is up
  watch       [--events N] [--hold S]      open watches, await N events on each, keep them open
  read-slowly [--rate MB/S]                one GET, read at this rate

These HTTP clients take --address IP:PORT, --warmup, --seconds and --patience, and:
  --path PATH  --accept TYPE               what to GET
  --ca FILE                                speak HTTP/2 over TLS, and not plain HTTP/1.1
  --certificate FILE  --token-file FILE    credentials; the certificate's file holds its key
  --connections N  --streams N             HTTP/1.1 takes a connection for each of the streams
)";

// The flags that every client takes.
struct Load {
  Route route;
  Window window;
};

// Call this after taking the command's own flags.
Load finishLoadFlags(Flags& flags) {
  Load load{
      .route = {.address = flags.text("--address"),
                .authority = flags.text("--connect", ""),
                .patience =
                    std::chrono::ceil<std::chrono::seconds>(flags.seconds("--patience", 10))},
      .window = {.warmup = flags.seconds("--warmup", 0.1), .length = flags.seconds("--seconds", 1)},
  };
  flags.finish();
  return load;
}

bool takeIsUpload(Flags& flags, const std::string& name) {
  const std::string direction = flags.text(name);
  if (direction != "download" && direction != "upload") {
    throw std::invalid_argument(name + " takes download or upload, not " + direction);
  }
  return direction == "upload";
}

void runTarget(Flags& flags) {
  const Listener listener(flags.text("--listen"));
  flags.finish();
  std::printf("listening on port %d\n", listener.port());
  serveTarget(listener);
}

void runDelayLine(Flags& flags) {
  const auto delay = flags.seconds("--delay", 0.025);
  const double loss = flags.number("--loss", 0);
  flags.finish();
  if (loss > 1) throw std::invalid_argument("--loss takes a share from 0 to 1");
  // A wire loses single packets, so a lossy line has the kernel split them.
  const Descriptor near = openTun("near", loss == 0);
  const Descriptor far = openTun("far", loss == 0);
  std::puts("devices made");
  std::thread([&] { delayPackets(near, far, delay, loss); }).detach();
  delayPackets(far, near, delay, loss);
}

void runBulk(Flags& flags, Transfer (&bulk)(const Route&, Window)) {
  std::vector<std::future<Transfer>> streams(static_cast<size_t>(flags.number("--streams", 1)));
  const auto [route, window] = finishLoadFlags(flags);
  for (auto& stream : streams) stream = std::async(std::launch::async, bulk, route, window);
  Transfer transfer;
  for (auto& stream : streams) {
    const Transfer part = stream.get();
    transfer.bytes += part.bytes;
    transfer.bytes_per_second += part.bytes_per_second;
  }
  std::printf("{\"bytes\": %.0f, \"bytes_per_second\": %.0f}\n",
              static_cast<double>(transfer.bytes), transfer.bytes_per_second);
}

void runDatagrams(Flags& flags) {
  const auto size = static_cast<uint16_t>(flags.number("--size", 64));
  const auto [route, window] = finishLoadFlags(flags);
  std::printf("{\"datagrams_per_second\": %.0f}\n", datagramRate(route, window, size));
}

void runEcho(Flags& flags) {
  const auto interval = flags.seconds("--interval", 0);
  const auto [route, window] = finishLoadFlags(flags);
  const RoundTrips trips = interval == Clock::duration::zero()
                               ? echoInTurn(route, window)
                               : echoOnSchedule(route, window, interval);
  std::printf("{\"samples\": %zu, \"p50\": %.9f, \"p99\": %.9f}\n", trips.size(),
              percentile(trips, 50), percentile(trips, 99));
}

void runEchoBeside(Flags& flags) {
  const bool is_upload = takeIsUpload(flags, "--bulk");
  const auto interval = flags.seconds("--interval", 0.001);
  if (interval == Clock::duration::zero()) throw std::invalid_argument("--interval cannot be 0");
  const auto [route, window] = finishLoadFlags(flags);

  auto bulk = std::async(std::launch::async, is_upload ? upload : download, route, window);
  const RoundTrips trips = echoOnSchedule(route, window, interval);
  std::printf("{\"samples\": %zu, \"p50\": %.9f, \"p99\": %.9f, \"bytes_per_second\": %.0f}\n",
              trips.size(), percentile(trips, 50), percentile(trips, 99),
              bulk.get().bytes_per_second);
}

void runDial(Flags& flags) {
  const auto [route, window] = finishLoadFlags(flags);
  std::printf("{\"dials_per_second\": %.1f}\n", dialRate(route, window));
}

void runHalfClose(Flags& flags) {
  checkHalfClose(finishLoadFlags(flags).route);
  std::puts("{}");
}

void runStall(Flags& flags) {
  const auto count = static_cast<size_t>(flags.number("--streams", 20));
  const auto hold = flags.seconds("--hold", 30);
  const auto [route, window] = finishLoadFlags(flags);
  const auto streams = stallStreams(route, count, window.length);
  std::printf("{\"stalled\": %zu}\n", streams.size());
  std::this_thread::sleep_for(hold);
}

void runTicks(Flags& flags) {
  const bool is_upload = takeIsUpload(flags, "--way");
  const auto [route, window] = finishLoadFlags(flags);
  const Service service = is_upload ? Service::Timer : Service::Ticker;
  const Socket socket = route.open({.service = service, .window = window});
  (is_upload ? sendTicks : printTicks)(socket, window.length);
}

void runCommand(std::string_view command, Flags flags) {
  if (command == "target") return runTarget(flags);
  if (command == "delay-line") return runDelayLine(flags);
  if (command == "download") return runBulk(flags, download);
  if (command == "upload") return runBulk(flags, upload);
  if (command == "datagrams") return runDatagrams(flags);
  if (command == "echo") return runEcho(flags);
  if (command == "echo-beside") return runEchoBeside(flags);
  if (command == "dial") return runDial(flags);
  if (command == "half-close") return runHalfClose(flags);
  if (command == "stall") return runStall(flags);
  if (command == "ticks") return runTicks(flags);
  if (command == "get") return runGet(flags);
  if (command == "probe") return runProbe(flags);
  if (command == "flood") return runFlood(flags);
  if (command == "watch") return runWatch(flags);
  if (command == "read-slowly") return runReadSlowly(flags);
  throw std::invalid_argument("unknown command " + std::string(command));
}

}  // namespace
}  // namespace postern::load

int main(int argc, char** argv) {
  const std::span words(argv, static_cast<size_t>(argc));
  if (words.size() < 2 || std::string_view(words[1]) == "--help") {
    std::fputs(postern::load::kUsage, stderr);
    return 2;
  }
  // Whoever started this program waits for its lines while it is still running.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    postern::load::runCommand(words[1], postern::load::Flags(words.subspan(2)));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "postern-load: %s\n", error.what());
    return 1;
  }
}
