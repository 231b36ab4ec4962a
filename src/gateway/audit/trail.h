#pragma once

#include "gateway/audit/body.h"
#include "gateway/audit/log.h"
#include "gateway/exchange.h"

namespace postern::gateway::audit {

// The audit events of one exchange, which it must not outlive.
class Trail {
 public:
  // Null if the policy leaves the request out.
  static std::shared_ptr<Trail> begin(const Log& log, const Exchange& exchange);

  Trail(LineLog& lines, Coverage coverage, const Exchange& exchange);

  // Keeps a refusal's reason, which Postern's own refusals carry beside their body.
  void noteRefusal(const http::Response& response);
  // These copy the body as it passes, if an event will need it.
  void capture(http::Request& request);
  void capture(http::Response& response);

  // `status` is zero while there is no response. False if the log drops the event.
  bool record(Stage stage, int status = 0);
  // Whether the caller's events have been dropped of late.
  [[nodiscard]] bool isLosingEvents() const { return lines_.isLosingLines(owner_); }

 private:
  [[nodiscard]] json::Object event(Stage stage) const;
  [[nodiscard]] std::shared_ptr<const Body> copyOf(std::unique_ptr<Source>& body) const;

  LineLog& lines_;
  Coverage coverage_;
  const Exchange& exchange_;
  std::string owner_;  // Whose share of the queue its events take.
  std::chrono::system_clock::time_point received_;
  // From the headers, which are rewritten on the way.
  std::vector<std::string> sources_;
  std::string userAgent_;
  std::shared_ptr<const Body> requestBody_;
  std::shared_ptr<const Body> responseBody_;
  std::string refusal_;
};

}  // namespace postern::gateway::audit
