#include "base/bytes.h"

#include "base/crypto.h"
#include "base/testing.h"

namespace postern {
namespace {

TEST(Bytes, KeepsItsContentsAsItGrowsAndShrinks) {
  const std::string bulk = randomBytes(3 * Bytes::kBatch);
  Bytes bytes("head");
  bytes.consume(2);
  bytes.append(bulk);
  EXPECT_EQ(bytes.view(), "ad" + bulk);

  bytes.consume(bulk.size());
  bytes.shrink();
  EXPECT_EQ(bytes.view(), bulk.substr(bulk.size() - 2));
  EXPECT_EQ(bytes.room().size(), 0);
}

TEST(ByteQueue, PacksSmallPiecesIntoBatchesInOrder) {
  const std::string all = randomBytes(Bytes::kBatch + 10);
  ByteQueue queue;
  for (size_t at = 0; at < all.size(); at += 7) queue.append(std::string_view(all).substr(at, 7));

  EXPECT_EQ(queue.size(), all.size());
  EXPECT_EQ(queue.take().view(), all.substr(0, Bytes::kBatch));
  EXPECT_EQ(queue.take().view(), all.substr(Bytes::kBatch));
  EXPECT_TRUE(queue.empty());
}

}  // namespace
}  // namespace postern
