#include "http1.h"

#include <stdexcept>
#include <utility>

namespace postern::load {
namespace {

constexpr int32_t kOnlyStream = 0;

}  // namespace

Http1Connection::Http1Connection(const Endpoint& endpoint)
    : Connection(endpoint),
      request_("GET " + endpoint.path + " HTTP/1.1\r\nHost: " + endpoint.address +
               // Or Go's client would ask for gzip on our behalf, and spend its time inflating.
               "\r\nAccept-Encoding: identity\r\nAccept: application/json\r\n\r\n") {}

int32_t Http1Connection::queueRequest() {
  if (!underWay().empty()) throw std::runtime_error("HTTP/1.1 takes one request at a time");
  output_ = request_;
  return kOnlyStream;
}

std::string Http1Connection::takeOutput() { return std::exchange(output_, {}); }

void Http1Connection::parse(std::string_view input) {
  while (!input.empty()) {
    if (remaining_ > 0) {
      const std::string_view part = input.substr(0, remaining_);
      input.remove_prefix(part.size());
      remaining_ -= part.size();
      onBody(kOnlyStream, part);
      if (remaining_ == 0 && next_ == Next::Status) onEnd(kOnlyStream, true);
      continue;
    }
    line_ += input.front();
    input.remove_prefix(1);
    if (line_.ends_with("\r\n")) {
      onLine(std::string_view(line_).substr(0, line_.size() - 2));
      line_.clear();
    }
  }
}

void Http1Connection::onLine(std::string_view line) {
  switch (next_) {
    case Next::Status:
      onStatus(kOnlyStream, line.substr(line.find(' ')));
      next_ = Next::Header;
      return;
    case Next::Header: return onHeader(line);
    case Next::ChunkSize:
      remaining_ = std::stoul(std::string(line), nullptr, 16);
      next_ = remaining_ > 0 ? Next::ChunkEnd : Next::Trailer;
      return;
    case Next::ChunkEnd: next_ = Next::ChunkSize; return;
    case Next::Trailer: next_ = Next::Status; return onEnd(kOnlyStream, true);
  }
}

void Http1Connection::onHeader(std::string_view line) {
  constexpr std::string_view kLength = "Content-Length:";
  if (line.starts_with(kLength)) {
    content_length_ = std::stoul(std::string(line.substr(kLength.size())));
  } else if (line.empty()) {
    remaining_ = std::exchange(content_length_, 0);
    next_ = remaining_ > 0 ? Next::Status : Next::ChunkSize;
  }
}

}  // namespace postern::load
