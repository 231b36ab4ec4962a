#include "nodes/approval/host/runtime.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>

#include "base/encoding.h"
#include "base/file.h"
#include "base/text.h"
#include "net/http/http2_exchange.h"
#include "net/socket.h"
#include "net/socket_address.h"

namespace postern::host {
namespace {

// What kubelets take.
constexpr size_t kLargestCriAnswer = size_t{16} << 20;
// gRPC's servers hang up on a client that pings, and a pull is silent until it ends.
constexpr http::Http2Limits kCriLimits{.pingInterval = 20min, .silence = 30min};

}  // namespace

Result<std::string> findRuntime(std::string endpoint) {
  constexpr std::string_view kScheme = "unix://";
  if (!endpoint.empty()) return endpoint.substr(endpoint.starts_with(kScheme) ? kScheme.size() : 0);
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

RuntimeClient::RuntimeClient(Descriptor socket)
    : session_(std::make_unique<Socket>(std::move(socket), Socket::Kind::Unix), kCriLimits),
      running_(session_.run()) {
  running_.start();
}

Task<Result<std::string>> RuntimeClient::call(std::string_view method, std::string message) {
  http::Request request{.method = "POST",
                        .target = fmt::format("/runtime.v1.{}", method),
                        .authority = "localhost",
                        .headers = {{"content-type", "application/grpc"}, {"te", "trailers"}},
                        .body = sourceOf(std::move(message))};
  CO_TRY_ASSIGN(const auto response, co_await http::exchangeHttp2(session_, std::move(request)));
  // A call that fails has no message, and so its status comes in the head.
  const std::string_view status = response.headers.get("grpc-status");
  if (response.status != 200 || !response.body) {
    const std::string_view said = response.headers.get("grpc-message");
    co_return fail(Fault::Internal, "{} (gRPC status {})",
                   printable(percentDecode(said).value_or(std::string(said))),
                   status.empty() ? "missing" : printable(status, 8));
  }
  co_return co_await readAll(*response.body, kLargestCriAnswer);
}

}  // namespace postern::host
