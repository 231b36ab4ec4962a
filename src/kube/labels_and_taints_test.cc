#include "kube/labels_and_taints.h"

#include "base/testing.h"

namespace postern::kube {
namespace {

TEST(LabelsAndTaints, AreReadAsKubectlTakesThemAndWrittenBack) {
  const LabelsAndTaints labelsAndTaints =
      LabelsAndTaints::parse({"a.io/site=north", "empty="}, {"gpu:NoExecute", "gpu=x:NoSchedule"})
          .value();
  EXPECT_EQ(labelsAndTaints,
            (LabelsAndTaints{{{"a.io/site", "north"}, {"empty", ""}},
                             {{"gpu", "", "NoExecute"}, {"gpu", "x", "NoSchedule"}}}));
  EXPECT_EQ(LabelsAndTaints::fromJson(labelsAndTaints.toJson()), labelsAndTaints);
}

TEST(LabelsAndTaints, RefuseWhatKubernetesWould) {
  for (const char* label : {"bare", "=v", "a b=v", "k=-v", "a/b/c=v", "k=v=w"}) {
    EXPECT_THAT(LabelsAndTaints::parse({label}, {}), Fails(Fault::Invalid, "not KEY=VALUE"))
        << label;
  }
  for (const char* taint : {"k", "k=v", "k:noschedule", ":NoSchedule", "k=a b:NoSchedule"}) {
    EXPECT_THAT(LabelsAndTaints::parse({}, {taint}), Fails(Fault::Invalid, ":EFFECT")) << taint;
  }
  EXPECT_THAT(LabelsAndTaints::parse({"k=a", "k=b"}, {}), Fails(Fault::Invalid, "two values"));
  EXPECT_THAT(LabelsAndTaints::parse({}, {"k=a:NoExecute", "k:NoExecute"}),
              Fails(Fault::Invalid, "two values"));
  EXPECT_THAT(LabelsAndTaints::parse(std::vector<std::string>(33, "k=v"), {}),
              Fails(Fault::Invalid, "at most 32"));
  EXPECT_THAT(LabelsAndTaints::fromJson(json::Object{{"labels", "k=v"}}),
              Fails(Fault::Invalid, "list"));
}

TEST(LabelsAndTaints, TheUpperOnesWin) {
  const LabelsAndTaints token = LabelsAndTaints::parse({"site=north"}, {"t=1:NoSchedule"}).value();
  const LabelsAndTaints own =
      LabelsAndTaints::parse({"site=south", "rack=4"}, {"t=2:NoSchedule", "t:NoExecute"}).value();
  EXPECT_EQ(token.over(own),
            LabelsAndTaints::parse({"site=north", "rack=4"}, {"t=1:NoSchedule", "t:NoExecute"}));
}

TEST(LabelsAndTaints, ANodeGetsOnlyTheLabelsThatItsKubeletCouldSet) {
  const auto vet = [](const char* key) { return LabelsAndTaints{{{key, ""}}}.vetAsKubelets(); };
  for (const char* key : {"site", "kubernetes.io", "notkubernetes.io/x", "kubernetes.io/os",
                          "node.kubernetes.io/x", "a.kubelet.kubernetes.io/x"}) {
    EXPECT_THAT(vet(key), Succeeds()) << key;
  }
  for (const char* key : {"node-role.kubernetes.io/control-plane", "kubernetes.io/role", "k8s.io/x",
                          "node-restriction.kubernetes.io/x", "xnode.kubernetes.io/x"}) {
    EXPECT_THAT(vet(key), Fails(Fault::Forbidden, key));
  }
}

}  // namespace
}  // namespace postern::kube
