#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <expected>
#include <string>
#include <string_view>
#include <utility>

// base/ holds what every other folder needs and what needs no event loop: errors, bytes, text,
// time, files, logs and metrics. A failure that a peer or a user can cause is a value, a Result, so
// that each caller decides what it means.

namespace postern {

// The kind of a failure, which also picks its HTTP status.
enum class Fault : uint8_t {
  Invalid,          // The input is malformed.
  Unauthenticated,  // The credentials prove nothing.
  Forbidden,        // Understood and refused.
  NotFound,
  Conflict,     // Someone else wrote first.
  TooLarge,     // Past a stated limit.
  Busy,         // A bounded queue is full; try again.
  Unavailable,  // Not ready yet; try again.
  Unreachable,  // A dial failed.
  Timeout,
  Broken,  // An open stream failed.
  Internal,
};

// Which side failed, where a request passes through another program on its way.
enum class Side : uint8_t {
  Unknown,
  Proxy,     // What stands between: an HTTP proxy, or the server that relays a dial.
  Upstream,  // What lies beyond it.
};

// Whether the request that failed may be sent again. That is said of one request: it tells nothing
// of the steps before it.
enum class Retry : uint8_t {
  Unsafe,  // It may have taken effect.
  Safe,    // Nobody has acted on it.
};

// The few failures that a caller must tell from others of their kind. kube/causes.h recognizes them
// in the words of another program.
enum class Cause : uint8_t {
  Other,
  UnknownSigner,          // No trusted CA has signed the certificate.
  AwaitsApproval,         // The machine is to go on asking until an administrator decides.
  NodeDismissed,          // It is revoked, replaced or deleted, so its streams are gone too.
  NothingChanged,         // A change of secrets has left no trace. After any other, it may count.
  ConnectionRefused,      // The host answers, and nothing listens on the port.
  ProxyWantsCredentials,  // HTTP 407.
  ImmutableField,
  UnusableNodeName,  // The API server cannot look a node's name up, or will not dial the result.
  ContainerNotFound,
  HealthCheckPortRefused,
  QuotaExceeded,
};

// Callers decide by the typed fields. The message is for people.
struct Error {
  Fault fault;
  std::string message;
  Side side = Side::Unknown;
  Retry retry = Retry::Unsafe;
  Cause cause = Cause::Other;

  // The same failure, with the stage that it happened in put before its message.
  template <typename... Args>
  [[nodiscard]] std::unexpected<Error> within(fmt::format_string<Args...> stage,
                                              Args&&... args) const {
    return std::unexpected(Error{fault,
                                 fmt::format(stage, std::forward<Args>(args)...) + ": " + message,
                                 side, retry, cause});
  }

  // The same failure, where it means something else to the caller.
  [[nodiscard]] Error as(Fault other) const { return {other, message, side, retry, cause}; }
  // The same failure, by one who knows more about it.
  [[nodiscard]] Error with(Side known) const { return {fault, message, known, retry, cause}; }
  [[nodiscard]] Error with(Retry known) const { return {fault, message, side, known, cause}; }
  [[nodiscard]] Error with(Cause known) const { return {fault, message, side, retry, known}; }
};

template <typename T = void>
using Result = std::expected<T, Error>;

template <typename... Args>
[[nodiscard]] std::unexpected<Error> fail(Fault fault, fmt::format_string<Args...> format,
                                          Args&&... args) {
  return std::unexpected(Error{fault, fmt::format(format, std::forward<Args>(args)...)});
}

[[nodiscard]] inline std::unexpected<Error> fail(Error error) {
  return std::unexpected(std::move(error));
}

// The text of an errno value, in lower case so that it can end a sentence.
std::string describeErrno(int code);

}  // namespace postern

// Early returns for Result, after Abseil's RETURN_IF_ERROR and ASSIGN_OR_RETURN:
//
//   TRY(writeFile(path, text));
//   TRY_ASSIGN(auto text, readFile(path));
//
// The CO_ forms are for coroutines.
#define TRY(...) POSTERN_TRY(return, POSTERN_UNIQUE(__LINE__), __VA_ARGS__)
#define CO_TRY(...) POSTERN_TRY(co_return, POSTERN_UNIQUE(__LINE__), __VA_ARGS__)
#define TRY_ASSIGN(target, ...) \
  POSTERN_TRY_ASSIGN(return, POSTERN_UNIQUE(__LINE__), target, __VA_ARGS__)
#define CO_TRY_ASSIGN(target, ...) \
  POSTERN_TRY_ASSIGN(co_return, POSTERN_UNIQUE(__LINE__), target, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are keywords and declarations.
#define POSTERN_PASTE(a, b) a##b
#define POSTERN_UNIQUE(line) POSTERN_PASTE(tried, line)
#define POSTERN_TRY(leave, result, ...)                                                         \
  do {                                                                                          \
    if (auto result = (__VA_ARGS__); !result) leave ::postern::fail(std::move(result).error()); \
  } while (false)
#define POSTERN_TRY_ASSIGN(leave, result, target, ...)           \
  auto result = (__VA_ARGS__);                                   \
  if (!result) leave ::postern::fail(std::move(result).error()); \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
