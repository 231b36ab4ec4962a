#include "nodes/approval/host/image_pull.h"

#include <algorithm>
#include <array>

#include "base/encoding.h"
#include "base/file.h"
#include "base/text.h"
#include "net/http/http2_exchange.h"
#include "net/socket.h"
#include "net/socket_address.h"
#include "nodes/approval/host/cri.h"

namespace postern::host {
namespace {

constexpr size_t kLargestCriAnswer = size_t{1} << 20;
constexpr size_t kLongestImageName = 512;
// gRPC's servers hang up on a client that pings, and a pull is silent until it ends.
constexpr http::Http2Limits kCriLimits{.pingInterval = 2 * kTimeToPull, .silence = 3 * kTimeToPull};

Result<std::string> findRuntime() {
  // On a k3s node, the system's containerd may be Docker's.
  static constexpr std::array kSockets{"/run/k3s/containerd/containerd.sock",
                                       "/run/k8e/containerd/containerd.sock", "/run/crio/crio.sock",
                                       "/run/cri-dockerd.sock", "/run/containerd/containerd.sock"};
  for (const char* path : kSockets) {
    if (pathExists(path)) return path;
  }
  return fail(Fault::NotFound,
              "the container runtime's socket is in none of the usual places; give its path");
}

Result<Descriptor> connectToRuntime(const std::string& path) {
  if (!path.starts_with('/') || path.contains('\0')) {
    return fail(Fault::Invalid, "\"{}\" is not the path of a socket", printable(path, 256));
  }
  // The caller chooses the path, and root must not write to any other program's socket.
  const auto endsIt = [&](std::string_view name) { return path.ends_with(name); };
  if (std::ranges::none_of(std::array{"containerd.sock", "crio.sock", "cri-dockerd.sock"},
                           endsIt)) {
    return fail(Fault::Invalid,
                "{} is not a container runtime's socket: its name must end in containerd.sock, "
                "crio.sock or cri-dockerd.sock",
                printable(path, 256));
  }
  TRY_ASSIGN(SocketAddress address, SocketAddress::ofPath(path));
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (socket && ::connect(socket.get(), address.get(), address.size) == 0) return socket;
  const int code = errno;
  return fail(Fault::Unreachable, "cannot reach the container runtime at {}: {}", printable(path),
              describeErrno(code));
}

// Gives the answer's first field.
Task<Result<std::optional<std::string>>> callImageService(http::Http2Session& runtime,
                                                          std::string_view method,
                                                          std::string_view image) {
  http::Request request{.method = "POST",
                        .target = fmt::format("/runtime.v1.ImageService/{}", method),
                        .authority = "localhost",
                        .headers = {{"content-type", "application/grpc"}, {"te", "trailers"}},
                        .body = sourceOf(cri::requestFor(image))};
  CO_TRY_ASSIGN(const auto response, co_await http::exchangeHttp2(runtime, std::move(request)));
  // A call that fails has no message, and so its status comes in the head.
  const std::string_view status = response.headers.get("grpc-status");
  if (response.status != 200 || !response.body) {
    const std::string_view said = response.headers.get("grpc-message");
    co_return fail(Fault::Internal, "{} (gRPC status {})",
                   printable(percentDecode(said).value_or(std::string(said))),
                   status.empty() ? "missing" : printable(status, 8));
  }
  CO_TRY_ASSIGN(const std::string answer, co_await readAll(*response.body, kLargestCriAnswer));
  co_return cri::firstFieldOf(answer);
}

Task<Result<std::string>> pullAfresh(Descriptor socket, std::string image) {
  http::Http2Session runtime(std::make_unique<Socket>(std::move(socket), Socket::Kind::Unix),
                             kCriLimits);
  Task<Error> running = runtime.run();
  running.start();

  const std::string shown = printable(image);
  const auto removed = co_await callImageService(runtime, "RemoveImage", image);
  if (!removed) co_return removed.error().within("removing {}", shown);
  const auto left = co_await callImageService(runtime, "ImageStatus", image);
  if (!left) co_return left.error().within("looking for {}", shown);
  if (*left) {
    co_return fail(Fault::Conflict, "the runtime still has {} after removing it", shown);
  }
  const auto pulled = co_await callImageService(runtime, "PullImage", image);
  if (!pulled) co_return pulled.error().within("pulling {}", shown);
  if (!*pulled) co_return fail(Fault::Internal, "pulling {}: the runtime names no image", shown);
  co_return fmt::format("removed {}, and pulled it as {}", shown, printable(**pulled, 256));
}

}  // namespace

Result<std::string> checkPull(const std::string& image, std::string endpoint) {
  if (image.empty() || image.size() > kLongestImageName) {
    return fail(Fault::Invalid, "\"{}\" is not an image's name", printable(image, 80));
  }
  if (endpoint.empty()) {
    TRY_ASSIGN(endpoint, findRuntime());
  }
  // As the kubelet's and crictl's settings spell it.
  constexpr std::string_view kScheme = "unix://";
  if (endpoint.starts_with(kScheme)) endpoint.erase(0, kScheme.size());
  TRY_ASSIGN(Descriptor socket, connectToRuntime(endpoint));
  return Loop().run(withTimeout(kTimeToPull, "the pull", pullAfresh(std::move(socket), image)));
}

}  // namespace postern::host
