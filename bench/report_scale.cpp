// Times a report on ten million events, and measures its memory and its page. Each shape strains another
// table.

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <ctime>
#include <filesystem>
#include <random>

#include "command/render/render.hpp"
#include "command/report/report.hpp"
#include "process_status.hpp"
#include "support/trace/reader.hpp"
#include "support/trace/writer.hpp"

namespace {

namespace detail = plimsoll::detail;
using detail::Event;
using Kind = Event::Kind;

constexpr std::uint64_t stack_count = 20'000;

/// Of 20 events, `allocations` make a block, and `frees` free a random one of the latest.
struct Shape {
  const char* name;
  std::uint64_t allocations;
  std::uint64_t frees;
};

void write_trace(const std::string& path, Shape shape, std::uint64_t event_count) {
  detail::TraceWriter run = detail::TraceWriter::create_run(path);
  detail::TraceWriter writer = detail::TraceWriter::join_run(path);
  std::mt19937_64 random{1};
  std::uint64_t time_ns = 0;
  const auto write = [&](Event event) {
    event.time_ns = time_ns += random() % 4000;
    writer.write(event);
  };
  write({.kind = Kind::device, .text = "cuda:0"});
  for (std::uint64_t stack = 1; stack <= stack_count; ++stack) {
    write({.kind = Kind::frame,
           .bytes = stack,
           .stack = stack,
           .other = stack * 3 / 4,
           .text = fmt::format("layer_{}\t/home/user/model.py", stack)});
  }
  std::vector<std::uint64_t> live;
  std::uint64_t commands = 0;
  for (std::uint64_t count = stack_count; count < event_count; ++count) {
    const std::uint64_t turn = count % 20;
    const std::uint64_t stack = 1 + (random() % stack_count);
    const std::uint64_t address = 0x7f0000000000 + (count * 512);
    const std::uint64_t bytes = std::uint64_t{512} << (random() % 12);
    const bool is_freeing = turn < shape.allocations + shape.frees && turn >= shape.allocations;
    if (is_freeing && live.size() > 5000) {
      std::swap(live[random() % live.size()], live.back());
      write({.kind = Kind::free, .address = live.back()});
      live.pop_back();
    } else if (turn < shape.allocations + shape.frees) {
      if (shape.frees != 0) live.push_back(address);
      write({.kind = Kind::allocate, .address = address, .bytes = bytes, .stack = stack, .other = 1});
    } else if (turn == 17) {
      write({.kind = Kind::copy,
             .stream = 1,
             .address = address,
             .bytes = bytes,
             .memory = 1,
             .stack = stack,
             .other = 4096});
      ++commands;
    } else if (turn == 18) {
      write({.kind = Kind::sample, .bytes = count + bytes, .memory = random() % 4});
    } else if (turn == 19) {
      write({.kind = Kind::wait, .stream = 1, .count = 1000, .other = commands});
    } else {
      write({.kind = Kind::submit, .stream = 1, .stack = stack});
      ++commands;
    }
  }
  run.write({.kind = Kind::exit});
}

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

void measure(const std::string& path, const char* name) {
  const double start = cpu_seconds();
  Event event;
  for (const auto reader = detail::open_trace(path); reader->next(event);) {
  }
  const double read = cpu_seconds();
  const detail::report::Report report = detail::report::make_report({path});
  const std::string page = render_page(report, nullptr);
  fmt::print("{:<10} {:>10} {:>8.2f} {:>8.2f} {:>10} {:>8.2f}\n", name, report.totals.events, read - start,
             cpu_seconds() - read, bench::status_bytes("VmHWM:") >> 20U,
             static_cast<double>(page.size()) / 1e6);
}

}  // namespace

int main(int count, char** arguments) {
  const std::uint64_t event_count = count > 1 ? std::stoull(arguments[1]) : 10'000'000;
  const std::string path =
      std::filesystem::temp_directory_path() / fmt::format("report_scale.{}.trace", getpid());
  fmt::print("{:<10} {:>10} {:>8} {:>8} {:>10} {:>8}\n", "shape", "events", "read s", "report s", "peak MiB",
             "page MB");
  for (const Shape shape : {Shape{"training", 5, 5}, Shape{"launches", 0, 0}, Shape{"leak", 16, 0}}) {
    write_trace(path, shape, event_count);
    std::fflush(stdout);
    // A process of its own has a peak of its own.
    const pid_t child = fork();
    if (child == 0) {
      measure(path, shape.name);
      return 0;
    }
    int status = 1;
    waitpid(child, &status, 0);
    std::filesystem::remove(path);
    if (status != 0) return 1;
  }
}
