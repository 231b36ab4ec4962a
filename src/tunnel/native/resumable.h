#pragma once

#include <unordered_map>

#include "tunnel/dialer.h"

namespace postern::tunnel::native {

// An agent's connections to targets that a server may take up again through another tunnel. Each
// time gives a new leg, and ends the input of the one before. It must outlive the legs.
class Resumables {
 public:
  DialResult begin(const std::string& id, std::unique_ptr<Stream> target);
  // Fault::NotFound if there is no such stream.
  DialResult resume(const std::string& id);

 private:
  struct Connection;
  class Leg;

  std::unordered_map<std::string, std::weak_ptr<Connection>> connections_;
};

}  // namespace postern::tunnel::native
