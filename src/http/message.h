#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "io/stream.h"

namespace postern::http {

// The most that a request's or a response's head may hold.
constexpr size_t kLargestHead = size_t{64} * 1024;

struct Header {
  std::string name;
  std::string value;
};

// In order, with repeats kept. Names are held, and must be asked for, in lower case.
class Headers {
 public:
  Headers() = default;
  Headers(std::initializer_list<Header> headers) : headers_(headers) {}

  void add(std::string_view name, std::string value);
  void set(std::string_view name, std::string value);
  void remove(std::string_view name);
  void removeWithPrefix(std::string_view prefix);
  // Drops what concerns one connection only, and whatever the Connection header names.
  void removeHopByHop();

  [[nodiscard]] bool has(std::string_view name) const;
  // The first value, or nothing.
  [[nodiscard]] std::string_view get(std::string_view name) const;
  // Whether a comma-separated header lists this word, in any case.
  [[nodiscard]] bool lists(std::string_view name, std::string_view word) const;

  [[nodiscard]] auto begin() const { return headers_.begin(); }
  [[nodiscard]] auto end() const { return headers_.end(); }

 private:
  std::vector<Header> headers_;
};

// Whether a header can carry the text and a receiver will read the same text.
bool isSafeHeaderValue(std::string_view text);

struct Request {
  std::string method = "GET";
  std::string target;  // Path and query exactly as sent; HOST:PORT for CONNECT.
  std::string authority;
  Headers headers;
  std::unique_ptr<Source> body;  // Null if there is none.

  [[nodiscard]] std::string_view path() const;
  [[nodiscard]] bool isConnect() const { return method == "CONNECT"; }
  [[nodiscard]] bool isUpgrade() const;
  void setBody(std::string_view type, std::string_view text);
};

struct Response {
  static Response of(int status, std::string_view type, std::string_view text);
  static Response text(int status, std::string_view text);
  // Plain text, with the cause in the status line too.
  static Response failure(const Error& error);

  int status = 200;
  std::string reason;  // For the status line, which only HTTP/1.1 has.
  Headers headers;
  std::unique_ptr<Source> body;
  // After a successful CONNECT or upgrade: the other end, to be relayed as raw bytes.
  std::unique_ptr<Stream> switched;
};

// The request outlives the task, and the response.
using Handler = std::function<Task<Response>(Request&)>;

int statusOf(Fault fault);
Fault faultOf(int status);
std::string_view phraseOf(int status);

// A whole body, which may be absent, within a size and ten seconds.
Task<Result<std::string>> readBody(const std::unique_ptr<Source>& body, size_t limit);

}  // namespace postern::http
