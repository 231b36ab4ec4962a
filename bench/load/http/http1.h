// Plain HTTP/1.1, one request at a time. It reads what Go's server writes, and no more.
#pragma once

#include <string>
#include <string_view>

#include "connection.h"

namespace postern::load {

class Http1Connection final : public Connection {
 public:
  explicit Http1Connection(const Endpoint& endpoint);

 private:
  // What the next line is. The `remaining_` bytes of a body or a chunk come before it.
  enum class Next : uint8_t { Status, Header, ChunkSize, ChunkEnd, Trailer };

  int32_t queueRequest() override;
  std::string takeOutput() override;
  void parse(std::string_view input) override;

  void onLine(std::string_view line);
  void onHeader(std::string_view line);

  std::string request_;
  std::string output_;
  std::string line_;
  Next next_ = Next::Status;
  size_t content_length_ = 0;  // 0 if the body is chunked.
  size_t remaining_ = 0;
};

}  // namespace postern::load
