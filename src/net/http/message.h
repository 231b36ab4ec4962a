#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <optional>
#include "base/time.h"
#include "net/http/headers.h"
#include "net/stream.h"

// net/http/ has the HTTP/1.1, HTTP/2 and WebSocket clients and servers. Both versions of HTTP share
// the Request and Response below, whose bodies are streamed, so a handler or a proxy is written
// once for both.

namespace postern::http {

// The most that a request's or a response's head may hold, as for the API server.
constexpr size_t kLargestHead = size_t{1} << 20;
// Room for all but a rare head, and for the body of an error.
constexpr size_t kSmallMessage = size_t{64} * 1024;

// A view of a request without its body.
struct RequestHead {
  std::string_view method;
  std::string_view target;
  std::string_view authority;
  const Headers& headers;
};

struct Request {
  static Request of(const RequestHead& head, std::unique_ptr<Source> body);

  std::string method = "GET";
  std::string target;  // Path and query exactly as sent; HOST:PORT for CONNECT.
  std::string authority;
  Headers headers;
  std::unique_ptr<Source> body;  // Null if there is none.
  bool overHttp2 = false;

  [[nodiscard]] RequestHead head() const { return {method, target, authority, headers}; }
  [[nodiscard]] std::string_view path() const;
  [[nodiscard]] bool isConnect() const { return method == "CONNECT"; }
  [[nodiscard]] bool isUpgrade() const;
  void setBody(std::string_view type, std::string_view text);
};

// Lives as long as its response, and so can act when that has been sent or abandoned.
struct SendObserver {
  virtual ~SendObserver() = default;

  bool delivered = false;
};

// Speaks another protocol on a request's stream, once the response's head is sent: on an upgraded
// connection, or in both directions of an HTTP/2 stream.
struct Takeover {
  // Gives the trailers, which only HTTP/2 sends.
  std::function<Task<Headers>(Stream&)> run;
  // If not zero, how soon a silent HTTP/2 client is given up.
  Duration silence{};
  // In place of `run`, on HTTP/2 alone: keeps the stream for as long as it likes.
  std::move_only_function<void(std::unique_ptr<Stream>)> adopt;
  bool isBackground = false;  // As for Http2Stream.
};

struct Response {
  static Response of(int status, std::string_view type, std::string_view text);
  static Response text(int status, std::string_view text);
  // Plain text, with the cause in the status line too.
  static Response failure(const Error& error);

  // An error that says why in `reason`, as all that are made here do.
  [[nodiscard]] bool isRefusal() const { return status >= 400 && !reason.empty(); }

  // For servers.
  [[nodiscard]] Task<Result<>> untilOverdue() const;
  void noteSent() const {
    if (sendObserver) sendObserver->delivered = true;
  }

  int status = 200;
  std::string reason;  // For the status line, which only HTTP/1.1 has.
  Headers headers;
  std::unique_ptr<Source> body;
  // After a successful CONNECT or upgrade: the other end, to be relayed as raw bytes.
  std::unique_ptr<Stream> switched;
  std::unique_ptr<Takeover> takeover;  // In place of a body.

  // A body that has not been sent by then is aborted.
  std::optional<Clock::time_point> deadline;
  // Has the client send its next request on another connection.
  bool lastOnConnection = false;
  std::unique_ptr<SendObserver> sendObserver;
};

// The request outlives the task, and the response.
using Handler = std::function<Task<Response>(Request&)>;

int statusOf(Fault fault);
Fault faultOf(int status);
std::string_view phraseOf(int status);

// A whole body, which may be absent, within a size and ten seconds.
Task<Result<std::string>> readBody(const std::unique_ptr<Source>& body, size_t limit);

}  // namespace postern::http
