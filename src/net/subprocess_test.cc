#include "net/subprocess.h"

#include <csignal>

#include "base/file.h"
#include "base/text.h"
#include "net/testing.h"

namespace postern {
namespace {

class Subprocess : public StreamTest {
 protected:
  // One that was reading from the disk when it was killed is collected a little later.
  void awaitEndOf(pid_t id) {
    awaitCondition([id] { return ::kill(id, 0) != 0; });
  }
};

TEST_F(Subprocess, ArgumentsReachItAsTheyAre) {
  const std::string word = "a b; $(false) '*'";
  EXPECT_THAT(await(runProgram({"test", word, "=", word})), Succeeds());
  EXPECT_THAT(await(runProgram({"test", word, "=", "a b"})), Fails(Fault::Internal, "status 1"));
}

TEST_F(Subprocess, FailureHasItsCauseAndTheEndOfAnyAmountOfOutput) {
  const Result<> loud = await(runProgram({"sh", "-c", "seq 300000; echo oh no >&2; exit 3"}));
  EXPECT_THAT(loud, Fails(Fault::Internal, "sh ended with status 3"));
  EXPECT_THAT(loud.error().message, testing::EndsWith("oh no"));
  EXPECT_LT(loud.error().message.size(), 1024);

  EXPECT_THAT(await(runProgram({"sh", "-c", "kill -PIPE $$"})),
              Fails(Fault::Internal, "signal 13"));
  EXPECT_THAT(await(runProgram({"no-such-program"})), Fails(Fault::NotFound, "cannot run"));
}

TEST_F(Subprocess, CancellingKillsIt) {
  const TemporaryFolder folder;
  const std::string file = folder / "pid";
  std::optional<Result<>> outcome;
  TaskSet running;
  running.spawn(storeIn(outcome, runProgram({"sh", "-c", "echo $$ > $0; exec sleep 600", file})));
  awaitCondition([&] { return readFile(file).value_or("").ends_with('\n'); });

  running.cancelAll();
  awaitEndOf(std::stoi(readFile(file).value()));
}

TEST_F(Subprocess, AStreamIsItsInputAndOutputAndNotItsErrors) {
  const auto program = startProgram({"sh", "-c", "echo noise >&2; tr a-z A-Z"}).value();
  EXPECT_THAT(await(program->write(Bytes("quiet"))), Succeeds());
  EXPECT_THAT(await(program->closeWrite()), Succeeds());
  EXPECT_EQ(await(readAll(*program, 100)).value(), "QUIET");
}

TEST_F(Subprocess, AStreamEndsWithTheCauseOfAFailure) {
  const auto program = startProgram({"sh", "-c", "printf part; echo oh no >&2; exit 3"}).value();
  EXPECT_EQ(await(program->read()).value().view(), "part");
  EXPECT_THAT(await(program->read()), Fails(Fault::Internal, "sh ended with status 3: oh no"));
  EXPECT_THAT(await(program->write(Bytes("late"))), Fails(Fault::Internal, "status 3: oh no"));
  EXPECT_THAT(startProgram({"no-such-program"}), Fails(Fault::Internal, "cannot run"));
}

TEST_F(Subprocess, DestroyingAStreamKillsItsProgram) {
  auto program = startProgram({"sh", "-c", "echo $$; exec sleep 600"}).value();
  const int id = std::stoi(std::string(await(program->read()).value().view()));
  program.reset();
  awaitEndOf(id);
}

Result<std::string> printedBy(const std::string& script, Duration limit = 1min) {
  return BlockingProgram{{"sh", "-c", script}, {{"WORD", "given"}}, limit}.run();
}

TEST_F(Subprocess, ABlockingOneEndsThoughItsChildHoldsItsOutput) {
  const std::string printed = printedBy("sleep 600 & echo $! $WORD >/dev/stdout").value();
  EXPECT_EQ(::kill(std::stoi(printed), SIGKILL), 0);
  EXPECT_THAT(printed, testing::EndsWith(" given\n"));
}

TEST_F(Subprocess, ABlockingOneIsBoundedAndSaysWhyItFailed) {
  EXPECT_EQ(printedBy("head -c 1048576 /dev/zero").value().size(), 1048576);
  EXPECT_THAT(printedBy("exec yes"), Fails(Fault::TooLarge, "more than 1 MiB"));
  EXPECT_THAT(printedBy("exec sleep 600", 10ms), Fails(Fault::Timeout, "after 10ms"));
  EXPECT_THAT(printedBy("echo oh no >/dev/stderr; exit 3"),
              Fails(Fault::Internal, "it ended with status 3: oh no"));
}

}  // namespace
}  // namespace postern
