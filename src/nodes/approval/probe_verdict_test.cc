#include "nodes/approval/probe_verdict.h"

#include "base/testing.h"

namespace postern::approval {
namespace {

const ProbePlan kPlan{.closed = {{"db", hostPort("10.0.0.1:5432")}},
                      .gate = {"echo", hostPort("10.0.0.2:80")},
                      .control = hostPort("10.0.0.2:81")};

std::string dialLine(std::string_view target, bool connected) {
  return json::serialize(json::Object{
             {"kind", "closed"}, {"target", target}, {"connected", connected}, {"error", "no"}}) +
         "\n";
}

Findings found(const std::string& lines) {
  return Findings::parse(lines + R"({"kind":"done"})").value();
}

Status blockStatus(const std::string& positive, const std::string& negative, bool strict = false) {
  Report report;
  judgeBlocks(kPlan, found(positive), found(negative), strict, report);
  return report.checks().at(0).status;
}

TEST(ProbeVerdict, ABlockCountsOnlyWithAControl) {
  const std::string up = dialLine("10.0.0.1:5432", true);
  const std::string down = dialLine("10.0.0.1:5432", false);
  EXPECT_EQ(blockStatus(up, down), Status::Passed);
  EXPECT_EQ(blockStatus(down, down), Status::Unproved);
  EXPECT_EQ(blockStatus(down, down, /*strict=*/true), Status::Failed);
  EXPECT_EQ(blockStatus(down, up), Status::Failed);
  EXPECT_EQ(blockStatus(up, up + down), Status::Failed);
  EXPECT_EQ(blockStatus(up, ""), Status::Failed);
}

TEST(ProbeVerdict, TheGateMustCloseOnAPodThatHasANetwork) {
  const std::string closed = R"({"kind":"gate","closed":true,"openMilliseconds":1200})"
                             "\n";
  EXPECT_THAT(judgeGate(kPlan, found(closed + dialLine("10.0.0.2:81", true)), 5s).value(),
              testing::HasSubstr("ran for 1200 ms"));
  EXPECT_THAT(judgeGate(kPlan, found(closed + dialLine("10.0.0.2:81", false)), 5s),
              Fails(Fault::Unreachable, "prove nothing"));
  EXPECT_THAT(judgeGate(kPlan, found(""), 5s), Fails(Fault::Forbidden, "no NetworkPolicy"));
}

TEST(ProbeVerdict, ALogThatIsCutShortProvesNothing) {
  EXPECT_THAT(Findings::parse(dialLine("10.0.0.1:5432", false)),
              Fails(Fault::Invalid, "did not finish"));
}

}  // namespace
}  // namespace postern::approval
