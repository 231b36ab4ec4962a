#include "net/http/long_values.h"

#include <nghttp2/nghttp2.h>

#include "base/bytes.h"
#include "base/testing.h"
#include "net/http/huffman.h"

namespace postern::http {
namespace {

using namespace std::literals;

std::string frameOf(uint8_t type, uint8_t flags, const std::string& payload) {
  return std::string{0,
                     static_cast<char>(payload.size() >> 8),
                     static_cast<char>(payload.size()),
                     static_cast<char>(type),
                     static_cast<char>(flags),
                     0,
                     0,
                     0,
                     1} +
         payload;
}

Result<std::string> passInPieces(std::string_view input, size_t piece) {
  LongValues values(3, 1000);
  std::string passed;
  for (size_t at = 0; at < input.size(); at += piece) {
    for (std::string_view part = input.substr(at, piece); !part.empty();) {
      TRY_ASSIGN(const std::string_view frames, values.pass(part));
      passed += frames;
    }
  }
  return passed;
}

TEST(LongValues, JoinsASplitHeadAndLeavesOtherFramesHoweverTheyArrive) {
  const std::string others = frameOf(NGHTTP2_DATA, 0, frameOf(NGHTTP2_HEADERS, 0, "")) +
                             frameOf(NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS, "\x82") +
                             frameOf(NGHTTP2_SETTINGS, NGHTTP2_FLAG_ACK, "");
  const std::string split =
      frameOf(NGHTTP2_HEADERS,
              NGHTTP2_FLAG_END_STREAM | NGHTTP2_FLAG_PADDED | NGHTTP2_FLAG_PRIORITY,
              "\2rank.\x82\0\0"s) +
      frameOf(NGHTTP2_CONTINUATION, 0, "") +
      frameOf(NGHTTP2_CONTINUATION, NGHTTP2_FLAG_END_HEADERS, "\x84");
  const std::string input = "pre" + others + split + others;
  const std::string expected =
      "pre" + others +
      frameOf(NGHTTP2_HEADERS, NGHTTP2_FLAG_END_STREAM | NGHTTP2_FLAG_END_HEADERS, "\x82\x84") +
      others;
  for (size_t piece = 1; piece <= input.size(); ++piece)
    EXPECT_EQ(passInPieces(input, piece), expected) << piece;
}

TEST(LongValues, LeavesAnInterruptedHeadForNghttp2ToRefuse) {
  const std::string input =
      "pre" + frameOf(NGHTTP2_HEADERS, 0, "\x82") + frameOf(NGHTTP2_DATA, 0, "x");
  EXPECT_EQ(passInPieces(input, 5), input);
}

TEST(LongValues, BoundsAHeadOfEmptyFrames) {
  std::string input = "pre" + frameOf(NGHTTP2_HEADERS, 0, "");
  while (input.size() < 1100) input += frameOf(NGHTTP2_CONTINUATION, 0, "");
  EXPECT_THAT(passInPieces(input, 64), Fails(Fault::TooLarge, "1000"));
}

TEST(Huffman, DecodesEveryByteAsNghttp2EncodesIt) {
  std::string value(5000, 'a');  // So that the code is the shorter form.
  for (int byte = 0; byte < 256; ++byte) value += static_cast<char>(byte);
  std::string name = "x";
  const nghttp2_nv field{asOctets(name.data()), asOctets(value.data()), name.size(), value.size()};
  std::string block(10'000, '\0');
  nghttp2_hd_deflater* deflater = nullptr;
  ASSERT_EQ(nghttp2_hd_deflate_new(&deflater, 4096), 0);
  block.resize(static_cast<size_t>(
      nghttp2_hd_deflate_hd(deflater, asOctets(block.data()), block.size(), &field, 1)));
  nghttp2_hd_deflate_del(deflater);
  ASSERT_LT(block.size(), value.size());

  std::map<size_t, std::string> whole;
  EXPECT_EQ(LongValues::cut(block, whole, {.longest = 100, .kept = 2}), "\0\1x\2aa"s);
  EXPECT_EQ(whole.at(0), value);
}

TEST(Huffman, RefusesBadPaddingAndTheEndSymbol) {
  EXPECT_EQ(decodeHuffman("\x1f"), "a");
  for (const char* bad : {"\x1e", "\x1f\xff", "\xff\xff\xff\xff"}) EXPECT_FALSE(decodeHuffman(bad));
}

}  // namespace
}  // namespace postern::http
