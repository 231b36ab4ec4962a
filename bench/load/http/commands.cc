#include "commands.h"

#include <unistd.h>

#include <cstdio>
#include <ctime>
#include <fstream>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>
#include <tuple>

#include "../round_trips.h"
#include "loads.h"

namespace postern::load {
namespace {

// The flags that every HTTP client takes.
struct HttpLoad {
  Endpoint endpoint;
  Concurrency concurrency;
  Window window;
};

std::string readToken(const std::string& path) {
  std::string token;
  if (path.empty() || std::ifstream(path) >> token) return token;
  throw std::invalid_argument("no token in " + path);
}

// Call this after taking the command's own flags.
HttpLoad finishHttpFlags(Flags& flags) {
  HttpLoad load{
      .endpoint = {.address = flags.text("--address"),
                   .path = flags.text("--path"),
                   .ca = flags.text("--ca", ""),
                   .certificate = flags.text("--certificate", ""),
                   .token = readToken(flags.text("--token-file", "")),
                   .accept = flags.text("--accept", "application/json"),
                   .patience =
                       std::chrono::ceil<std::chrono::seconds>(flags.seconds("--patience", 30))},
      .concurrency = {.connections = static_cast<size_t>(flags.number("--connections", 1)),
                      .streams = static_cast<size_t>(flags.number("--streams", 1))},
      .window = {.warmup = flags.seconds("--warmup", 0.1), .length = flags.seconds("--seconds", 1)},
  };
  flags.finish();
  if (!load.endpoint.multiplexes()) {
    load.concurrency = {load.concurrency.connections * load.concurrency.streams, 1};
  }
  return load;
}

// Of process `pid`, or of this one if that is 0.
double cpuSeconds(pid_t pid) {
  clockid_t clock = 0;
  timespec time{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0) {
    throw std::runtime_error("cannot read the CPU clock of process " + std::to_string(pid));
  }
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

// Bytes are those of the responses with status 200.
void printFigures(const Responses& responses, Clock::duration length, double cpu_seconds = 0) {
  RoundTrips trips;
  std::map<int, size_t> statuses;
  size_t bytes = 0;
  for (const Response& response : responses) {
    trips.push_back(response.ended - response.asked);
    ++statuses[response.status];
    if (response.status == 200) bytes += response.bytes;
  }
  std::string counts;
  for (const auto& [status, count] : statuses) {
    counts += (counts.empty() ? "\"" : ", \"") + std::to_string(status);
    counts += "\": " + std::to_string(count);
  }
  std::printf(
      "{\"statuses\": {%s}, \"bytes\": %zu, \"p50\": %.9f, \"p99\": %.9f, \"seconds\": %.9f, "
      "\"cpu_seconds\": %.9f}\n",
      counts.c_str(), bytes, percentile(trips, 50), percentile(trips, 99),
      std::chrono::duration<double>(length).count(), cpu_seconds);
}

// Counts the responses that end, and the CPU that `pid` uses, while `wait` runs after the warm-up.
void countDuring(const HttpLoad& load, pid_t pid, const std::function<void()>& wait) {
  Clock::time_point start;
  Clock::time_point end;
  double cpu_seconds = 0;
  Responses responses = keepInFlight(load.endpoint, load.concurrency, [&] {
    std::this_thread::sleep_for(load.window.warmup);
    start = Clock::now();
    const double cpu_before = cpuSeconds(pid);
    wait();
    cpu_seconds = cpuSeconds(pid) - cpu_before;
    end = Clock::now();
  });
  std::erase_if(responses,
                [&](const Response& each) { return each.ended < start || each.ended > end; });
  printFigures(responses, end - start, cpu_seconds);
}

}  // namespace

void runGet(Flags& flags) {
  const pid_t proxy = std::stoi(flags.text("--cpu-of", "0"));
  const HttpLoad load = finishHttpFlags(flags);
  countDuring(load, proxy, [&] { std::this_thread::sleep_for(load.window.length); });
}

void runProbe(Flags& flags) {
  const auto interval = flags.seconds("--interval", 0.005);
  if (interval == Clock::duration::zero()) throw std::invalid_argument("--interval cannot be 0");
  const HttpLoad load = finishHttpFlags(flags);
  printFigures(getOnSchedule(load.endpoint, load.window, interval), load.window.length);
}

void runFlood(Flags& flags) {
  const HttpLoad load = finishHttpFlags(flags);
  countDuring(load, 0, [&] {
    std::puts("flooding");
    std::ignore = awaitReadable(STDIN_FILENO, Clock::now() + load.window.length);
  });
}

void runWatch(Flags& flags) {
  const auto hold = flags.seconds("--hold", 30);
  const auto events = static_cast<size_t>(flags.number("--events", 2));
  const HttpLoad load = finishHttpFlags(flags);
  Watches watches(load.endpoint, load.concurrency);
  for (size_t count = 1; count <= events; ++count) {
    watches.awaitEvents(count);
    std::printf("{\"watches\": %zu, \"events\": %zu}\n", watches.size(), count);
  }
  std::this_thread::sleep_for(hold);
}

void runReadSlowly(Flags& flags) {
  const double rate = flags.number("--rate", 10) * 1e6;
  if (rate == 0) throw std::invalid_argument("--rate cannot be 0");
  const Response response = readSlowly(finishHttpFlags(flags).endpoint, rate);
  printFigures({response}, response.ended - response.asked);
}

}  // namespace postern::load
