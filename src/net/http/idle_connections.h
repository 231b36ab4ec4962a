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
  void put(std::unique_ptr<Stream> connection);
  // The last to be put, so that the rest can expire. Null if there is none.
  std::unique_ptr<Stream> take();

 private:
  struct Idle {
    std::unique_ptr<Stream> connection;  // Null once it has expired.
    Task<> expiry;
  };

  static Task<> expire(Idle& idle);

  std::list<Idle> idle_;
};

}  // namespace postern::http
