#include "tenant/sync/quota_ledger.h"

#include "async/manual_clock.h"
#include "base/json_edit.h"
#include "net/testing.h"

namespace postern::tenant::sync {
namespace {

class Ledger : protected ManualClock, public StreamTest {
 protected:
  static json::Value podOf(std::string_view cpu) {
    return json::filledIn(
        R"({"spec": {"containers": [{"resources": {"requests": {"cpu": "$cpu"}}}]}})",
        {{"cpu", cpu}});
  }

  const ObjectKey first_{kPodType, {"one", "web"}};
  const ObjectKey second_{kPodType, {"other", "web"}};
  QuotaLedger ledger_{{{"requests.cpu", 1000}}};
};

TEST_F(Ledger, AnAdmittedPodCountsUntilItsWriteMustHaveFailed) {
  ledger_.promise(first_, podOf("600m"));
  EXPECT_THAT(ledger_.check(first_, podOf("600m")), Succeeds());
  EXPECT_THAT(
      ledger_.check(second_, podOf("500m")),
      Fails(Fault::Forbidden, "500m more of requests.cpu, and this cluster uses 600m of its 1"));
  await(advance(QuotaLedger::kLongestPromise));
  EXPECT_THAT(ledger_.check(second_, podOf("1")), Succeeds());
}

TEST_F(Ledger, ACopyCountsOnceAndUntilItHasEnded) {
  json::Value copy = podOf("600m");
  ledger_.promise(first_, copy);
  EXPECT_TRUE(ledger_.note(first_, &copy));
  EXPECT_THAT(ledger_.check(second_, podOf("400m")), Succeeds());
  await(advance(QuotaLedger::kLongestPromise));
  EXPECT_THAT(ledger_.check(second_, podOf("401m")), Fails(Fault::Forbidden, "exceeded quota"));
  EXPECT_EQ(ledger_.describe().at("requests.cpu"), "600m of 1");
  json::put(copy, "/status/phase", "Succeeded");
  EXPECT_TRUE(ledger_.note(first_, &copy));
  EXPECT_THAT(ledger_.check(second_, podOf("1")), Succeeds());
}

TEST_F(Ledger, WhatIsOverALoweredQuotaMayStayOrShrink) {
  const json::Value copy = podOf("3");
  ledger_.note(first_, &copy);
  EXPECT_THAT(ledger_.check(first_, podOf("2")), Succeeds());
  EXPECT_THAT(ledger_.check(first_, podOf("4")), Fails(Fault::Forbidden, "1 more of"));
}

}  // namespace
}  // namespace postern::tenant::sync
