#pragma once

#include <cstddef>
#include <list>
#include <memory>

#include "async/concurrency.h"
#include "net/stream.h"

namespace postern::http {

// HTTP/1.1 connections to one server that are between requests.
class IdleConnections {
 public:
  // The usual wait is less than servers allow, 5 s at the least, or a request could cross the
  // server's close.
  explicit IdleConnections(size_t most = 64, Duration longestIdle = 3s)
      : most_(most), longestIdle_(longestIdle) {}

  void put(std::unique_ptr<Stream> connection);
  // The last to be put, so that the rest can expire. Null if there is none.
  std::unique_ptr<Stream> take();

 private:
  struct Idle {
    std::unique_ptr<Stream> connection;  // Null once it has expired.
    Task<> expiry;
  };

  Task<> expire(Idle& idle) const;

  size_t most_;
  Duration longestIdle_;
  std::list<Idle> idle_;
};

}  // namespace postern::http
