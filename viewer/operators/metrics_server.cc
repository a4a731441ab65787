#include "viewer/operators/metrics_server.h"

#include <fmt/core.h>
#include <prometheus/exposer.h>

#include <charconv>
#include <mutex>

#include "proto/format.h"
#include "viewer/operators/metrics.h"

namespace lockstep {
namespace {

constexpr Micros kMeasureEvery = kSecond;
constexpr Micros kMeasureChangesEvery = 250 * kMillisecond;

struct HostAndPort {
  std::string host = "127.0.0.1";
  uint16_t port = 0;
};

HostAndPort Parse(const std::string& address) {
  std::string_view rest = address;
  for (const std::string_view scheme : {"tcp://", "http://"}) {
    if (rest.starts_with(scheme)) rest.remove_prefix(scheme.size());
  }
  HostAndPort parsed;
  if (const size_t colon = rest.rfind(':'); colon != rest.npos) {
    parsed.host = rest.substr(0, colon) == "*" ? "0.0.0.0" : rest.substr(0, colon);
    rest.remove_prefix(colon + 1);
  }
  const auto [end, error] = std::from_chars(rest.begin(), rest.end(), parsed.port);
  // The server would read a comma as the start of another address.
  if (error != std::errc() || end != rest.end() || parsed.host.empty() ||
      parsed.host.find_first_of(",/ ") != std::string::npos) {
    throw InputError("--metrics: '" + address +
                     "' is not HOST:PORT; write it like 127.0.0.1:9400, or 0.0.0.0:9400 to let "
                     "other hosts read it");
  }
  return parsed;
}

class Snapshot : public prometheus::Collectable {
 public:
  std::vector<prometheus::MetricFamily> Collect() const override {
    const std::scoped_lock lock(mutex_);
    return families_;
  }
  void Replace(std::vector<prometheus::MetricFamily> families) {
    const std::scoped_lock lock(mutex_);
    families_.swap(families);
  }

 private:
  mutable std::mutex mutex_;
  std::vector<prometheus::MetricFamily> families_;
};

class MetricsServer : public CheckObserver {
 public:
  explicit MetricsServer(const HostAndPort& address)
      : exposer_({"listening_ports", fmt::format("{}:{}", address.host, address.port),
                  "num_threads", "4",
                  // An idle connection holds a thread for so long.
                  "request_timeout_ms", "2000"}) {
    exposer_.RegisterCollectable(snapshot_);
    fmt::print(stderr, "lockstep: metrics on http://{}:{}/metrics\n", address.host,
               exposer_.GetListeningPorts().at(0));
  }

  void OnCheck(LiveCollector& collector, const std::vector<Finding>& changes) override {
    metrics_.Count(changes);
    has_news_ |= !changes.empty();
    if (collector.now() - measured_at_ < (has_news_ ? kMeasureChangesEvery : kMeasureEvery)) return;
    measured_at_ = collector.now();
    has_news_ = false;
    snapshot_->Replace(
        metrics_.Measure(collector.engine(), collector.refusals(), collector.backlog()));
  }

 private:
  Metrics metrics_;
  const std::shared_ptr<Snapshot> snapshot_ = std::make_shared<Snapshot>();
  prometheus::Exposer exposer_;
  Micros measured_at_ = 0;
  bool has_news_ = false;
};

}  // namespace

std::unique_ptr<CheckObserver> MakeMetricsServer(const std::string& address) {
  const HostAndPort parsed = Parse(address);
  try {
    return std::make_unique<MetricsServer>(parsed);
  } catch (const std::runtime_error&) {
    // The server gives no reason.
    throw InputError("cannot serve metrics on " + address +
                     "; give --metrics an address of this host, with a free port above 1023");
  }
}

}  // namespace lockstep
