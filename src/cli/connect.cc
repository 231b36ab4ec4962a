#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "async/helper_pool.h"
#include "base/file.h"
#include "cli/admin_client.h"
#include "cli/announcing_dialer.h"
#include "net/http/http2_stream.h"
#include "net/relay.h"

namespace postern::cli {
namespace {

// Standard input, read on a helper thread: it may be a file or a terminal that others share, and
// so cannot be made non-blocking.
class StandardInput final : public Source {
 public:
  StandardInput() = default;
  StandardInput(const StandardInput&) = delete;
  StandardInput& operator=(const StandardInput&) = delete;
  ~StandardInput() override { stopWaiting(); }

  Task<Result<Bytes>> read() override {
    auto bytes = co_await reader_.run([this] { return readBlocking(); });
    if (!bytes) {
      failure_ = bytes.error();
      failed_.open();
    }
    co_return bytes;
  }

  // The input ends with what is there now.
  void stopWaiting() { eventfd_write(abandoned_.get(), 1); }

  Task<Result<>> untilFailed() {
    co_await failed_.wait();
    co_return fail(failure_);
  }

 private:
  [[nodiscard]] Result<Bytes> readBlocking() const {
    for (;;) {
      std::array<pollfd, 2> waits{{{STDIN_FILENO, POLLIN}, {abandoned_.get(), POLLIN}}};
      if (::poll(waits.data(), waits.size(), -1) < 0) continue;
      if (waits[0].revents == 0) return Bytes();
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

  Error failure_{};
  Latch failed_;
  Descriptor abandoned_{eventfd(0, EFD_CLOEXEC)};
  HelperPool reader_{"reads", 1, 1};
};

Task<> sendInput(Source& input, Stream& stream, Result<>& outcome) {
  outcome = co_await pump(input, stream);
  // The kernel goes on sending after an exit, but HTTP/2's frames may not have reached it, and the
  // server's next frame would reset the connection.
  auto* overHttp2 = dynamic_cast<http::Http2Stream*>(&stream);
  if (outcome && overHttp2 != nullptr) outcome = co_await overHttp2->untilReceived();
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

Task<Result<>> connectStandardStreams(const Settings& settings) {
  CO_TRY_ASSIGN(const HostPort target, HostPort::parse(settings.text("target")));
  CO_TRY_ASSIGN(const auto client, AdminClient::open(settings));
  AnnouncingDialer dialer(*client, target);
  CO_TRY_ASSIGN(const AnnouncingDialer::Connection remote, co_await dialer.dial());
  StandardInput input;
  Result<> sent;
  TaskSet sending;
  sending.spawn(sendInput(input, *remote.stream, sent));
  CO_TRY(co_await race(showOutput(*remote.stream), input.untilFailed()));
  // The far end has finished, but may still be listening. A person's session is over, whereas a
  // program's input is sent to its end, however long it pauses.
  if (::isatty(STDIN_FILENO) == 1) input.stopWaiting();
  ::shutdown(STDOUT_FILENO, SHUT_WR);
  ::dup2(Descriptor(::open("/dev/null", O_WRONLY | O_CLOEXEC)).get(), STDOUT_FILENO);
  co_await sending.untilEmpty();
  if (!sent) co_return sent.error().within("not all of the input was delivered");
  co_return {};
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
