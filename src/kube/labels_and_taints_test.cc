#include "kube/labels_and_taints.h"

#include "base/testing.h"

namespace postern::kube {
namespace {

TEST(Marks, AreReadAsKubectlTakesThemAndWrittenBack) {
  const Marks marks =
      Marks::parse({"a.io/site=north", "empty="}, {"gpu:NoExecute", "gpu=x:NoSchedule"}).value();
  EXPECT_EQ(marks, (Marks{{{"a.io/site", "north"}, {"empty", ""}},
                          {{"gpu", "", "NoExecute"}, {"gpu", "x", "NoSchedule"}}}));
  EXPECT_EQ(Marks::fromJson(marks.toJson()), marks);
}

TEST(Marks, RefuseWhatKubernetesWould) {
  for (const char* label : {"bare", "=v", "a b=v", "k=-v", "a/b/c=v", "k=v=w"}) {
    EXPECT_THAT(Marks::parse({label}, {}), Fails(Fault::Invalid, "not KEY=VALUE")) << label;
  }
  for (const char* taint : {"k", "k=v", "k:noschedule", ":NoSchedule", "k=a b:NoSchedule"}) {
    EXPECT_THAT(Marks::parse({}, {taint}), Fails(Fault::Invalid, ":EFFECT")) << taint;
  }
  EXPECT_THAT(Marks::parse({"k=a", "k=b"}, {}), Fails(Fault::Invalid, "two values"));
  EXPECT_THAT(Marks::parse({}, {"k=a:NoExecute", "k:NoExecute"}),
              Fails(Fault::Invalid, "two values"));
  EXPECT_THAT(Marks::parse(std::vector<std::string>(33, "k=v"), {}),
              Fails(Fault::Invalid, "at most 32"));
  EXPECT_THAT(Marks::fromJson(json::Object{{"labels", "k=v"}}), Fails(Fault::Invalid, "list"));
}

TEST(Marks, TheUpperOnesWin) {
  const Marks token = Marks::parse({"site=north"}, {"t=1:NoSchedule"}).value();
  const Marks own =
      Marks::parse({"site=south", "rack=4"}, {"t=2:NoSchedule", "t:NoExecute"}).value();
  EXPECT_EQ(token.over(own),
            Marks::parse({"site=north", "rack=4"}, {"t=1:NoSchedule", "t:NoExecute"}));
}

TEST(Marks, ANodeGetsOnlyTheLabelsThatItsKubeletCouldSet) {
  const auto vet = [](const char* key) { return Marks{{{key, ""}}}.vetAsKubelets(); };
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
