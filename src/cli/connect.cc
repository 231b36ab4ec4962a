#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/file.h"
#include "cli/admin_client.h"
#include "io/helper_pool.h"
#include "io/relay.h"

namespace postern::cli {
namespace {

// Standard input, read on a helper thread: it may be a file or a terminal that others share, and
// so cannot be made non-blocking.
class StandardInput final : public Source {
 public:
  StandardInput() = default;
  StandardInput(const StandardInput&) = delete;
  StandardInput& operator=(const StandardInput&) = delete;
  ~StandardInput() override { eventfd_write(abandoned_.get(), 1); }

  Task<Result<Bytes>> read() override {
    return reader_.run([this] { return readBlocking(); });
  }

 private:
  [[nodiscard]] Result<Bytes> readBlocking() const {
    for (;;) {
      std::array<pollfd, 2> waits{{{STDIN_FILENO, POLLIN}, {abandoned_.get(), POLLIN}}};
      if (::poll(waits.data(), waits.size(), -1) < 0) continue;
      if (waits[1].revents != 0) return Bytes();
      Bytes bytes = Bytes::withCapacity(Bytes::kBatch);
      const ssize_t count = ::read(STDIN_FILENO, bytes.room().data(), Bytes::kBatch);
      if (count >= 0) {
        bytes.commit(static_cast<size_t>(count));
        return bytes;
      }
      if (errno != EINTR && errno != EAGAIN) {
        return fail(Fault::Broken, "reading standard input: {}", describeErrno(errno));
      }
    }
  }

  Descriptor abandoned_{eventfd(0, EFD_CLOEXEC)};
  HelperPool reader_{"reads", 1, 1};
};

Task<Result<>> sendInput(Stream& stream) {
  StandardInput input;
  // If the far end stops reading, what it has said still decides the outcome.
  std::ignore = co_await pump(input, stream);
  co_await forever();
  co_return {};
}

Task<Result<>> showOutput(Stream& stream) {
  HelperPool writer("writes", 1, 1);
  for (;;) {
    auto bytes = co_await stream.read();
    if (!bytes) co_return bytes.error().within("the connection was cut");
    if (bytes->empty()) co_return {};
    auto write = [shown = *std::move(bytes)] { return print(shown.view()); };
    CO_TRY(co_await writer.run(std::move(write)));
  }
}

// As netcat and `ssh -W` do, it ends when the far end has finished.
Task<Result<>> connectStandardStreams(const Settings& settings) {
  CO_TRY_ASSIGN(const HostPort target, HostPort::parse(settings.text("target")));
  CO_TRY_ASSIGN(const auto client, AdminClient::open(settings));
  CO_TRY_ASSIGN(const auto stream, co_await client->connect(target));
  co_return co_await race(sendInput(*stream), showOutput(*stream));
}

}  // namespace

Command connectCommand() {
  return {"connect",
          "Join standard input and output to NODE:PORT",
          {"target"},
          AdminClient::options(),
          [](const Settings& settings) { return Loop().run(connectStandardStreams(settings)); }};
}

}  // namespace postern::cli
