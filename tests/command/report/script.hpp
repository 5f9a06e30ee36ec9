#pragma once

#include <map>
#include <string>
#include <vector>

#include "command/report/report.hpp"
#include "support/trace/event.hpp"

namespace plimsoll::test {

namespace report = detail::report;
using detail::Event;
using detail::number_of;
using Names = std::vector<std::string>;

constexpr std::uint64_t kib = 1024;
constexpr std::uint64_t mib = 1024 * kib;

/// The events of a made-up process, as the tracer would record them.
class Script {
 public:
  struct Call {
    std::string function;
    std::string module = "/home/user/solver";
    std::string file = "/home/user/main.cpp";
    std::uint64_t line = 10;
  };

  explicit Script(const std::string& device = "cuda:0", std::uint64_t process = 1);

  /// The outermost first. A call without a module is Python's.
  std::uint64_t stack(const std::vector<Call>& calls);
  std::uint64_t at(const std::string& function);
  /// Through Python and PyTorch.
  std::uint64_t in_torch(const std::string& function);
  std::uint64_t label(const std::string& text);

  std::uint64_t allocate(std::uint64_t stack, std::uint64_t bytes,
                         Event::Source source = Event::Source::plain);
  void free(std::uint64_t address) { add({.kind = Event::Kind::free, .address = address}); }
  void release(std::uint64_t address) { add({.kind = Event::Kind::release, .address = address}); }
  void fail(std::uint64_t stack, std::uint64_t bytes, Event::Refuser refuser = Event::Refuser::driver);
  std::uint64_t create_event(std::uint64_t stack);
  void end_event(std::uint64_t handle, Event::Kind kind = Event::Kind::destroy);

  void launch(const std::string& function = "step", std::uint64_t count = 1);
  void fill();
  void upload(std::uint64_t device, std::uint64_t host, std::uint64_t bytes);
  void download(std::uint64_t host, std::uint64_t device, std::uint64_t bytes);
  void wait() { add({.kind = Event::Kind::wait, .stream = 1, .count = 1000, .other = commands_}); }
  void finish(std::uint64_t unfinished = 0);
  void work(const std::string& function = "step");
  void sample(Event::Gauge gauge, std::uint64_t bytes);
  void fact(const std::string& name, const std::string& value);
  void sleep(std::uint64_t duration_ns) { time_ns_ += duration_ns; }
  void exit();
  void add(Event event);

  std::vector<Event> events;

 private:
  void command(Event event);

  std::uint64_t process_;
  std::uint64_t time_ns_ = 0;
  std::uint64_t commands_ = 0;
  std::uint64_t numbers_ = 0;
  std::map<std::string, std::uint64_t> stacks_;
  std::map<std::string, std::uint64_t> labels_;
};

/// One trace for each list.
report::Report report_of(const std::vector<std::vector<Event>>& traces);
inline report::Report report_of(const Script& script) {
  return report_of(std::vector<std::vector<Event>>{script.events});
}
/// The kinds of the alarms.
Names alarms_of(const report::Report& report);
inline Names alarms_of(const Script& script) { return alarms_of(report_of(script)); }
void write_run(const std::string& path, const std::vector<Script>& processes);

}  // namespace plimsoll::test
