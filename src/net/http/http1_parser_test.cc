#include "net/http/http1_parser.h"

#include "base/testing.h"

namespace postern::http {
namespace {

struct Parsed {
  Http1Head head;
  std::string body;
  std::string rest;
};

Result<Parsed> parseInPieces(std::string_view text, size_t piece,
                             Http1Parser::Expect expect = Http1Parser::Expect::Request) {
  Http1Parser parser(expect);
  Bytes input;
  while (!parser.done() && !text.empty()) {
    input.append(text.substr(0, piece));
    text.remove_prefix(std::min(piece, text.size()));
    TRY(parser.feed(input));
    TRY(parser.feed(input));  // It stops once after the head.
  }
  if (!parser.done()) TRY(parser.finish());
  return Parsed{parser.takeHead(), std::string(parser.takeBody().view()),
                std::string(input.view()) + std::string(text)};
}

TEST(Http1Parser, ReadsTheSameWhereverTheInputIsSplit) {
  const std::string text =
      "POST /a%2Fb?x HTTP/1.1\r\nX-Twice: 1\r\nTransfer-Encoding: chunked\r\nx-twice: 2\r\n\r\n"
      "3\r\nabc\r\n2\r\nde\r\n0\r\nX-Remote-User: late\r\n\r\nNEXT";
  for (size_t piece = 1; piece <= text.size(); ++piece) {
    const Parsed parsed = parseInPieces(text, piece).value();
    EXPECT_EQ(parsed.head.target, "/a%2Fb?x");
    EXPECT_TRUE(parsed.head.headers.lists("x-twice", "2"));
    EXPECT_FALSE(parsed.head.headers.has("x-remote-user"));
    EXPECT_EQ(parsed.body, "abcde");
    EXPECT_EQ(parsed.rest, "NEXT");
  }
}

TEST(Http1Parser, ChunkedBodyMayEndAnywhereInAPiece) {
  const std::string head = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
  for (const char* body :
       {"0\r\n\r\n", "00\r\n\r\n", "0\r\nA: b\r\n\r\n", "01\r\n0\r\n0\r\n\r\n"}) {
    for (size_t piece = 1; piece <= head.size() + 8; ++piece)
      EXPECT_EQ(parseInPieces(head + body + "NEXT", piece).value().rest, "NEXT") << body;
  }
}

TEST(Http1Parser, RefusesAStatusBelow100) {
  EXPECT_THAT(parseInPieces("HTTP/1.1 050 No\r\n\r\n", 99, Http1Parser::Expect::Response),
              Fails(Fault::Invalid, "bad status"));
}

TEST(Http1Parser, RefusesFramingThatCouldBeReadTwoWays) {
  for (const std::string headers :
       {"Content-Length: 1\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: chunked\r\nContent-Length: 1", "Content-Length: 1\r\nContent-Length: 1",
        "Content-Length: 1, 1", "Transfer-Encoding: gzip", "Content-Length : 1"}) {
    EXPECT_THAT(parseInPieces("POST / HTTP/1.1\r\n" + headers + "\r\n\r\n0\r\n\r\n", 999),
                Fails(Fault::Invalid, "malformed HTTP"))
        << headers;
  }
}

TEST(Http1Parser, BoundsAHeadAndAChunkLine) {
  const std::string filler(2 * kLargestHead, 'a');
  for (const size_t piece : {size_t{1000}, 4 * kLargestHead}) {
    EXPECT_THAT(parseInPieces("GET / HTTP/1.1\r\nA: " + filler + "\r\n\r\n", piece),
                Fails(Fault::TooLarge, "1048576"));
  }
  EXPECT_THAT(
      parseInPieces("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;" + filler, 1000),
      Fails(Fault::TooLarge, "65536"));
}

TEST(Http1Parser, BoundsAHeadOfManyShortHeadersHoweverItArrives) {
  std::string head = "GET / HTTP/1.1\r\n";
  while (head.size() <= kLargestHead) head += "A: b\r\n";
  for (const size_t piece : {size_t{4096}, size_t{16384}, head.size() + 2}) {
    EXPECT_THAT(parseInPieces(head + "\r\n", piece), Fails(Fault::TooLarge, "1048576"));
  }
}

TEST(Http1Parser, EndOfInputEndsOnlyAResponseOfNoStatedLength) {
  constexpr auto kResponse = Http1Parser::Expect::Response;
  EXPECT_EQ(parseInPieces("HTTP/1.1 200 OK\r\n\r\nabc", 5, kResponse).value().body, "abc");
  EXPECT_THAT(parseInPieces("HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nabc", 5, kResponse),
              Fails(Fault::Broken, "within a message"));
}

}  // namespace
}  // namespace postern::http
