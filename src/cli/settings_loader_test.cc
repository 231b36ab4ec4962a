#include "cli/settings_loader.h"

#include <array>

#include "base/file.h"
#include "base/testing.h"
#include "cli/report.h"

namespace postern::cli {
namespace {

Result<Settings> settingsFrom(const std::string& file,
                              std::map<std::string, std::string> variables = {},
                              Settings flags = {}) {
  const TemporaryFolder folder;
  TRY(writeFile(folder / "config.yaml", file));
  variables["POSTERN_CONFIG"] = folder / "config.yaml";
  const std::vector<Option> options{{"data-dir", "", "fallback"},
                                    {"tls-san", "", "", Option::Kind::List},
                                    {"kubeadm", "", "", Option::Kind::Switch}};
  const auto keys = [] { return std::set<std::string>{"data-dir", "tls-san", "kubeadm", "token"}; };
  return completeSettings(std::move(flags), options, keys,
                          [&](const char* name) { return variables[name].c_str(); });
}

TEST(Settings, FlagBeatsVariableBeatsFileBeatsFallback) {
  Settings flags;
  flags.set("data-dir", {"flag"});
  const std::map<std::string, std::string> variables{{"POSTERN_DATA_DIR", "variable"}};
  EXPECT_EQ(settingsFrom("data-dir: file", variables, flags).value().text("data-dir"), "flag");
  EXPECT_EQ(settingsFrom("data-dir: file", variables).value().text("data-dir"), "variable");
  EXPECT_EQ(settingsFrom("data-dir: file").value().text("data-dir"), "file");
  EXPECT_EQ(settingsFrom("# nothing").value().text("data-dir"), "fallback");
}

TEST(Settings, ListsMayBeSequencesOrHaveCommas) {
  EXPECT_THAT(settingsFrom("tls-san: [a, 'b, c']").value().list("tls-san"),
              testing::ElementsAre("a", "b", "c"));
  EXPECT_TRUE(settingsFrom("\xef\xbb\xbfkubeadm: Yes\r\n").value().on("kubeadm"));
}

TEST(Settings, AnEmptyListDiffersFromOneThatIsLeftOut) {
  EXPECT_TRUE(settingsFrom("tls-san: []").value().origins.contains("tls-san"));
  EXPECT_FALSE(settingsFrom("# nothing").value().origins.contains("tls-san"));
}

TEST(Settings, FileMayHoldAnotherCommandsKeysButNoUnknownOnes) {
  EXPECT_THAT(settingsFrom("token: x"), Succeeds());
  EXPECT_THAT(settingsFrom("datadir: x"), Fails(Fault::Invalid, "\"datadir\" is not an option"));
  EXPECT_THAT(settingsFrom("data-dir: [a, b]"), Fails(Fault::Invalid, "must be one value"));
}

Result<> checkVariable(const char* variable) {
  const std::vector<Option> options{{"admission"}, {"data-dir"}, {"server"},
                                    {"token"},     {"ssh-port"}, {"shutdown-delay-duration"}};
  const std::array variables{"HOME=/root", variable, static_cast<const char*>(nullptr)};
  return checkVariableNames(variables.data(), options,
                            [] { return std::set<std::string>{"servers"}; });
}

TEST(Variables, OneThatNearlyNamesAnOptionIsAnError) {
  EXPECT_EQ(checkVariable("POSTERN_ADMISION=manual").error().message,
            "the variable POSTERN_ADMISION names no option; the nearest is POSTERN_ADMISSION");
  for (const char* variable :
       {"POSTERN_admission=manual", "POSTERN_ADMISSOIN=manual", "POSTERN_DATADIR=/d",
        "POSTERN_DATA-DIR=/d", "POSTERN__TOKEN=t", "POSTERN_TOKAN=t", "POSTERN_SH_PORT=22",
        "POSTERN_SHUTDWON_DELAY_DURATOIN=1s"}) {
    EXPECT_THAT(checkVariable(variable), Fails(Fault::Invalid, "names no option")) << variable;
  }
}

TEST(Variables, OtherCommandsAndOtherProgramsKeepTheirs) {
  for (const char* variable :
       {"POSTERN_ADMISSION=manual", "POSTERN_ADMISION=", "POSTERN_SERVERS=a", "POSTERN_BINARY=/b",
        "POSTERN_SERVER_URL=u", "POSTERN=/b", "POSTERN_=x", "POSTERN_SERVICE_HOST=10.43.0.9",
        "POSTERN_SERVICE_PORT_HTTPS=6443", "POSTERN_PORT=tcp://10.43.0.9:6443",
        "POSTERN_PORT_6443_TCP_ADDR=10.43.0.9", "POSTERN_SH_PORT=udp://10.43.0.9:22"}) {
    EXPECT_THAT(checkVariable(variable), Succeeds()) << variable;
  }
}

TEST(Variables, AServicesIsNotTakenForTheOptionOfThatName) {
  const auto portGiven = [](const char* value) {
    const auto environment = [&](std::string_view name) {
      return name == "POSTERN_SSH_PORT" ? value : nullptr;
    };
    return completeSettings({}, {{"ssh-port", "", "22"}}, {}, environment).value().text("ssh-port");
  };
  EXPECT_EQ(portGiven("tcp://10.43.0.9:2222"), "22");
  EXPECT_EQ(portGiven("2222"), "2222");
}

TEST(Table, AlignsColumnsAndKeepsTextText) {
  EXPECT_EQ(renderTable({{"NAME", "STATE"}, {"a\x1b", ""}}), "NAME    STATE\na\\x1b   -\n");
}

}  // namespace
}  // namespace postern::cli
