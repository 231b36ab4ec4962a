#include "ha/rotation/encryption_metrics.h"

#include "base/testing.h"
#include "base/text.h"

namespace postern::rotation {
namespace {

using enum LoadedFile::Kind;

// It was written at 1000.
const StoredEncryptionFile kStored{"ours", "new", 1000};

std::string release(int minor) {
  return fmt::format("kubernetes_build_info{{git_version=\"v1.{}.3\",major=\"1\"}} 1\n", minor);
}

std::string startedAt(std::string_view time) {
  return fmt::format(
      "process_start_time_seconds {}\nworkqueue_work_duration_seconds_count{{name=\"encryption-"
      "provider-config-automatic-reload-controller\"}} 1\n",
      time);
}

std::string reloadedAt(double time, std::string_view status = "success") {
  return fmt::format(
      "apiserver_encryption_config_controller_automatic_reload_last_timestamp_seconds{{apiserver_"
      "id_hash=\"sha256:id\",status=\"{}\"}} {}\n",
      status, time);
}

std::string used(std::string_view prefix, std::string_view direction = "to_storage") {
  return fmt::format(
      "apiserver_storage_transformation_operations_total{{status=\"OK\",transformation_type=\"{}\","
      "transformer_prefix=\"{}\"}} 1\n",
      direction, prefix);
}

LoadedFile concluded(const std::string& text, std::optional<StoredEncryptionFile> stored = kStored,
                     double now = 1100) {
  EncryptionMetrics metrics(std::move(stored));
  for (const std::string_view line : splitAt(text, '\n')) metrics.read(line);
  return metrics.conclude(now);
}

TEST(EncryptionMetrics, AHashIsBelievedBeforeAllElse) {
  const std::string hash =
      "apiserver_encryption_config_controller_last_config_info{apiserver_id_hash=\"sha256:id\","
      "hash=\"sha256:theirs\"} 1\n";
  EXPECT_EQ(concluded(hash + startedAt("1050") + used("new:")).hash, "theirs");
}

TEST(EncryptionMetrics, AnOlderApiServersOwnFileIsNotTakenForNone) {
  EXPECT_EQ(concluded(release(33) + used("k8s:enc:kms:v2:a:", "from_storage"), {}).kind, Unknown);
  EXPECT_EQ(concluded(release(30) + startedAt("900"), {}).kind, Unknown);
}

TEST(EncryptionMetrics, BeforeTheHashOnlyAWriteShowsThatThereIsNoFile) {
  for (const int minor : {30, 33, 34}) {
    const LoadedFile loaded = concluded(release(minor), {});
    EXPECT_EQ(loaded.kind, None);
    EXPECT_EQ(loaded.needsWrite, minor < 34);
  }
}

TEST(EncryptionMetrics, AFileCountsOnceItIsLoadedAfterItWasWrittenAndItsKeyIsUsed) {
  EXPECT_EQ(concluded(startedAt("1.05e+03") + used("new:")).hash, "ours");
  EXPECT_EQ(concluded(startedAt("900") + reloadedAt(1050) + used("new:")).hash, "ours");
  EXPECT_EQ(concluded(startedAt("1050") + used(""), {{"plain", "", 1000}}).hash, "plain");

  for (const std::string& load : {startedAt("900"), startedAt("900") + reloadedAt(999.9),
                                  startedAt("900") + reloadedAt(1050, "failure"), startedAt("NaN"),
                                  std::string("process_start_time_seconds 1050\n")}) {
    const LoadedFile loaded = concluded(load + used("new:"));
    EXPECT_EQ(loaded.kind, Unknown) << load;
    EXPECT_FALSE(loaded.needsWrite) << load;
  }
}

TEST(EncryptionMetrics, AnApiServerThatRestartedOnAStaleCopyIsNotBelieved) {
  const LoadedFile loaded =
      concluded(startedAt("1050") + used("old:") + used("") + used("new:", "from_storage"));
  EXPECT_EQ(loaded.kind, Unknown);
  EXPECT_TRUE(loaded.needsWrite);
}

TEST(EncryptionMetrics, ALoadByAClockThatIsAheadCannotPassForThatOfTheNextFile) {
  const std::string metrics = startedAt("900") + reloadedAt(1130) + used("new:");
  EXPECT_EQ(concluded(metrics, kStored, 1100).kind, Unknown);
  EXPECT_EQ(concluded(metrics, kStored, 1131).kind, Known);
  EXPECT_EQ(concluded(metrics, {{"next", "new", 1131}}, 1140).kind, Unknown);
}

}  // namespace
}  // namespace postern::rotation
