#include "gateway/pod_streams/cut_detector.h"

#include <string_view>
#include <utility>

#include "async/concurrency.h"
#include "base/text.h"
#include "gateway/pod_streams/command_stream.h"
#include "net/http/query.h"

namespace postern::gateway::pod_streams {
namespace {

constexpr std::string_view kSubprotocolHeader = "sec-websocket-protocol";
// The versions in which every command ends with a status. Version 5 adds only the end of input.
constexpr std::string_view kChannelsV4 = "v4.channel.k8s.io";
constexpr std::string_view kChannelsV5 = "v5.channel.k8s.io";
// The API server ends the responses on a dial that it gives up just before it closes the dial.
constexpr Duration kTimeToCloseDial = 500ms;

bool takesInput(const http::Request& request) {
  const http::Query query(request.target);
  const std::string_view value = query.get("stdin").value_or("0");
  return value != "0" && !equalsIgnoringCase(value, "false");
}

class LogBody final : public Source {
 public:
  LogBody(std::unique_ptr<Source> body, std::unique_ptr<EgressDials::Candidates> dials)
      : body_(std::move(body)), dials_(std::move(dials)) {}

  Task<Result<Bytes>> read() override {
    const auto start = Clock::now();
    Bytes bytes;
    if (body_) {
      CO_TRY_ASSIGN(bytes, co_await body_->read());
    }
    dials_->noteWaitSince(start);
    if (Clock::now() - start >= kLongSilence)
      mayBeGivenUpUntil_ = Clock::now() + kLongestWaitForPong;
    if (!bytes.empty()) co_return bytes;
    if (Clock::now() < mayBeGivenUpUntil_) co_await sleepFor(kTimeToCloseDial);
    CO_TRY(co_await dials_->checkWhole());
    co_return bytes;
  }

 private:
  std::unique_ptr<Source> body_;  // Null if it ended with the head.
  std::unique_ptr<EgressDials::Candidates> dials_;
  Clock::time_point mayBeGivenUpUntil_;
};

}  // namespace

bool CutDetector::appliesTo(const kube::RequestInfo& info) {
  return info.resource == "pods" && info.group.empty() &&
         (info.subresource == "log" || info.subresource == "exec" || info.subresource == "attach");
}

CutDetector::CutDetector(const kube::RequestInfo& info, http::Request& request, EgressDials& dials,
                         const std::string& node)
    : isLog_(info.subresource == "log") {
  const bool offersV5 = !isLog_ && request.headers.lists(kSubprotocolHeader, kChannelsV5);
  // The API server translates version 5 to SPDY, and adds pings and a status of its own, which lose
  // the end and then hide that. Version 4 goes through to the container runtime as it is.
  asksForV4_ = offersV5 && !takesInput(request);
  if (asksForV4_) request.headers.set(kSubprotocolHeader, kChannelsV4);
  if (isLog_ || (offersV5 && !asksForV4_)) {
    dials_ = std::make_unique<EgressDials::Candidates>(dials, /*onlyNew=*/!isLog_, node);
  }
}

void CutDetector::watch(http::Response& response) {
  http::Headers& headers = response.headers;
  if (isLog_) {
    if (response.status != 200) return;
    dials_->stopCollecting();
    headers.remove("content-length");  // The API server may have counted what it had at a cut.
    response.body = std::make_unique<LogBody>(std::move(response.body), std::move(dials_));
    return;
  }
  if (!response.switched) return;
  const bool isWebSocket = headers.lists("upgrade", "websocket");
  const std::string_view version =
      headers.get(isWebSocket ? kSubprotocolHeader : "x-stream-protocol-version");
  if (version != kChannelsV4 && version != kChannelsV5) return;
  if (asksForV4_) headers.set(kSubprotocolHeader, kChannelsV5);
  if (headers.has("sec-websocket-extensions")) return;
  response.switched =
      wrapCommandStream(std::move(response.switched),
                        isWebSocket ? Framing::WebSocket : Framing::Spdy, std::move(dials_));
}

}  // namespace postern::gateway::pod_streams
