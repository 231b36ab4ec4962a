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

TEST(Bytes, CopiesWholeWhereverItsSourceLiesInAPage) {
  const std::string bulk = randomBytes(Bytes::kBatch / 8);
  for (size_t start = 0; start < 4096; start += 13) {
    const std::string_view part = std::string_view(bulk).substr(start, 5000);
    Bytes bytes = Bytes::withCapacity(Bytes::kBatch);
    bytes.append(part);
    ASSERT_TRUE(bytes.view() == part) << start;
  }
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

TEST(ByteQueue, KeepsALargeBufferAsItIsAndPacksASmallOne) {
  const std::string bulk = randomBytes(Bytes::kBatch / 2);
  Bytes large(bulk);
  const char* const memory = large.view().data();
  ByteQueue queue;
  queue.append(Bytes());
  EXPECT_TRUE(queue.empty());
  queue.append(std::move(large));
  queue.append(Bytes("tail"));
  queue.append(Bytes(bulk));

  const Bytes first = queue.take();
  EXPECT_TRUE(first.view().data() == memory);
  EXPECT_EQ(first.view(), bulk + "tail");
  EXPECT_EQ(queue.take().view(), bulk);
}

TEST(ByteQueue, CopiesAndDropsAnyPartAcrossItsBlocks) {
  const std::string all = randomBytes(3 * Bytes::kBatch + 10);
  ByteQueue queue;
  queue.append(Bytes(all));
  std::string_view left = all;
  for (const size_t dropped : {size_t{0}, size_t{7}, Bytes::kBatch - 7, 2 * Bytes::kBatch + 1}) {
    queue.drop(dropped);
    left.remove_prefix(dropped);
    EXPECT_EQ(queue.size(), left.size());
    for (const size_t offset : {size_t{0}, left.size() / 2, left.size()}) {
      Bytes copy;
      queue.copyTo(copy, offset, (left.size() - offset) * 3 / 4);
      EXPECT_TRUE(copy.view() == left.substr(offset, (left.size() - offset) * 3 / 4));
    }
  }
  EXPECT_EQ(queue.take().view(), left);
  EXPECT_TRUE(queue.empty());
}

}  // namespace
}  // namespace postern
