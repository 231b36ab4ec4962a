#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/bytes.h"
#include "base/error.h"
#include "net/http/message.h"

namespace postern::http {

struct Http1Head {
  std::string method;
  std::string target;
  int status = 0;
  std::string reason;
  bool http11 = true;
  bool keepAlive = true;
  Headers headers;
};

// Parses one HTTP/1.x message. Does no I/O.
class Http1Parser {
 public:
  enum class Expect : uint8_t { Request, Response, ResponseWithoutBody };

  explicit Http1Parser(Expect expect);
  Http1Parser(const Http1Parser&) = delete;
  Http1Parser& operator=(const Http1Parser&) = delete;
  ~Http1Parser();

  // Consumes what it can, and stops after the head and after the message. What it leaves of an
  // unfinished message must come again with more behind it.
  Result<> feed(Bytes& input);
  // The input has ended, which ends some responses and cuts every other message.
  Result<> finish();

  [[nodiscard]] bool hasHead() const;
  [[nodiscard]] bool done() const;
  // Of the headers that it has parsed and not yet given away.
  [[nodiscard]] size_t bytesHeld() const;
  Http1Head takeHead();
  Bytes takeBody();

 private:
  struct State;
  template <bool IsRequest>
  class Beast;
  std::unique_ptr<State> state_;
};

}  // namespace postern::http
