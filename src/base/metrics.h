#pragma once

#include <array>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

#include "base/time.h"

// Counters are plain members of whatever they count, on its loop. A scrape has each loop write
// them into a Report, and adds the reports up.
namespace postern::metrics {

struct Histogram {
  static constexpr std::array<Duration, 11> kBounds{10us,  100us, 1ms,    5ms, 25ms, 100ms,
                                                    250ms, 1s,    2500ms, 10s, 60s};

  void observe(Duration sample) {
    size_t bucket = 0;
    while (bucket < kBounds.size() && sample > kBounds[bucket]) ++bucket;
    ++counts[bucket];
    sum += sample;
  }

  std::array<uint64_t, kBounds.size() + 1> counts{};
  Duration sum{};
};

// Both must be literals.
struct Metric {
  std::string_view name;
  std::string_view help;
};

using Labels = std::initializer_list<std::pair<std::string_view, std::string_view>>;

// Values given for the same series are added.
class Report {
 public:
  template <typename Number>
  void counter(Metric metric, Labels labels, Number value) {
    series(metric, "counter", labels).value += static_cast<double>(value);
  }
  template <typename Number>
  void gauge(Metric metric, Labels labels, Number value) {
    series(metric, "gauge", labels).value += static_cast<double>(value);
  }
  void histogram(Metric metric, Labels labels, const Histogram& samples);
  void add(const Report& other);

  // In Prometheus's text format.
  [[nodiscard]] std::string text() const;

 private:
  struct Series {
    void add(const Series& other);

    double value = 0;
    Histogram samples;
  };
  struct Family {
    std::string_view help;
    std::string_view type;
    std::map<std::string, Series> byLabels;
  };

  Series& series(Metric metric, std::string_view type, Labels labels);

  std::map<std::string_view, Family> families_;
};

// This process's CPU time and memory.
void reportProcess(Report& report);

}  // namespace postern::metrics
