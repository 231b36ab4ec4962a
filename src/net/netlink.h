#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string_view>

#include "base/descriptor.h"
#include "base/error.h"

struct mnl_socket;

// Questions to the kernel, over libmnl.
namespace postern::netlink {

struct Attribute {
  uint16_t type;
  std::string_view payload;
};

// The kernel makes each batch of its answer as that is read, so nothing here waits.
class Answer {
 public:
  // `body` is what follows the request's header, such as an ifinfomsg.
  static Result<Answer> to(int bus, uint16_t type, uint16_t flags, std::string_view body,
                           std::initializer_list<Attribute> attributes = {});

  // Gives the body of each message in the next batch, and says whether a dump has ended.
  Result<bool> readBatch(std::function<void(std::string_view)> reader);

 private:
  explicit Answer(mnl_socket* socket);

  std::unique_ptr<mnl_socket, int (*)(mnl_socket*)> socket_;
};

// A socket that becomes readable when something in these RTMGRP_ groups has changed.
Result<Descriptor> subscribe(uint32_t groups);

// The payload of an attribute that follows a header of this size, or nothing.
std::string_view attributeIn(std::string_view body, uint16_t type, size_t headerSize = 0);

template <typename T>
std::string_view bytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// An older kernel's structures are shorter; the rest then reads as zero.
template <typename T>
T structIn(std::string_view bytes) {
  T value{};
  if (!bytes.empty()) std::memcpy(&value, bytes.data(), std::min(sizeof value, bytes.size()));
  return value;
}

}  // namespace postern::netlink
