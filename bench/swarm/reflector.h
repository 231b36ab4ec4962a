#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "kube/api.h"
#include "kube/cache/wire.h"
#include "tally.h"

namespace postern::swarm {

constexpr std::string_view kServicesPath = "/api/v1/services";

// Lists and watches one collection with the requests and the back-off of client-go's reflector. It
// keeps only versions.
class Reflector {
 public:
  // `selectors` is a query that ends in "&", or is empty. The sender, the path and the tally must
  // outlive it.
  Reflector(const kube::Api::Sender& send, std::string_view path, std::string selectors,
            kube::cache::Encoding encoding, Tally& tally);
  Reflector(const Reflector&) = delete;
  Reflector& operator=(const Reflector&) = delete;
  ~Reflector();

  Task<> run();

 private:
  Task<Result<http::Response>> get(std::string_view query);
  Task<Result<>> list();
  // Succeeds if the next watch can go on from where this one ended.
  Task<Result<>> watch();
  Task<Result<>> readEvents(Source& body);
  Result<> apply(std::string_view frame);
  Task<> backOff();
  void noteObject(uint64_t version);
  void enterTally();
  void leaveTally();

  const kube::Api::Sender& send_;
  std::string_view path_;
  std::string selectors_;
  kube::cache::Encoding encoding_;
  Tally& tally_;
  uint64_t version_ = 0;
  bool isVersionUnavailable_ = false;
  uint64_t newestObject_ = 0;  // Unlike the version, no bookmark moves it.
  Backoff backoff_{1600ms, 60s};
  Clock::time_point lastBackOff_;
};

}  // namespace postern::swarm
