#include "kube/quantity.h"

#include "base/testing.h"

namespace postern::kube {
namespace {

TEST(Quantity, HasKubernetesSuffixes) {
  for (const auto& [text, value] : {std::pair("2", 2.0),
                                    {"+.5", 0.5},
                                    {"250m", 0.25},
                                    {"3k", 3e3},
                                    {"1.5Gi", 1.5 * (1 << 30)},
                                    {"1Ki", 1024},
                                    {"12e3", 12e3},
                                    {"2E", 2e18}}) {
    EXPECT_DOUBLE_EQ(parseQuantity(text).value(), value) << text;
  }
  for (const char* text : {"", "-1", "Gi", "1K", "1ki", "1GB", "1 ", "1 Gi", "inf", "nan", "1mi"})
    EXPECT_EQ(parseQuantity(text), std::nullopt) << text;
}

}  // namespace
}  // namespace postern::kube
