#include "tracer/record/recording.hpp"

#include <fmt/core.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "support/base/command_line.hpp"
#include "support/base/error.hpp"
#include "support/base/rank.hpp"
#include "support/base/spin_lock.hpp"
#include "support/os/file.hpp"
#include "support/trace/writer.hpp"
#include "tracer/record/sampler.hpp"
#include "tracer/stacks/stacks.hpp"

namespace plimsoll::tracer {
namespace {

constexpr std::size_t most_label_bytes = std::size_t{16} << 20U;

// The library is loaded with the program, so this model is allowed. It needs no call, and no malloc.
[[gnu::tls_model("initial-exec")]] thread_local bool is_in_call = false;
[[gnu::tls_model("initial-exec")]] thread_local bool is_sample_due = false;
[[gnu::tls_model("initial-exec")]] thread_local int heap_call_depth = 0;
[[gnu::tls_model("initial-exec")]] thread_local std::uint64_t own_thread_number = 0;

/// What the parent's threads were doing is unknown there, and the drivers do not work.
std::atomic<bool> is_forked_child{false};

/// Another library's constructor may get here before this library's.
const std::optional<os::FileIdentity>& first_standard_error() noexcept {
  static const auto identity = os::standard_error_identity();
  return identity;
}

[[gnu::constructor]] void note_standard_error() { first_standard_error(); }

/// The process's part of the trace.
class ProcessTrace {
 public:
  /// Returns null outside a run, and in a forked child.
  static ProcessTrace* get() noexcept {
    if (is_forked_child.load(std::memory_order_relaxed)) return nullptr;
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): the tracer cannot start without it.
    static ProcessTrace* const trace = run_settings().trace_path.empty() ? nullptr : new ProcessTrace;
    return trace;
  }

  void write(Event& event) noexcept {
    const std::lock_guard lock{lock_};
    write_locked(event);
  }

  std::uint64_t device(std::string_view name, std::string_view product, std::uint64_t total_bytes,
                       std::uint64_t traits) {
    const std::lock_guard lock{lock_};
    const auto [entry, is_new] =
        devices_.try_emplace(std::string{name}, Device{devices_.size(), total_bytes});
    Device& known = entry->second;
    // The hooks and a linked library each know some of the traits.
    if ((traits & ~known.traits) == 0) return known.number;
    known.traits |= traits;
    Event naming{.kind = Event::Kind::device,
                 .device = known.number,
                 .bytes = known.total_bytes,
                 .memory = known.traits,
                 .text = entry->first};
    write_locked(naming);
    if (is_new) {
      Event fact{.kind = Event::Kind::fact, .text = fmt::format("{}\t{}", name, product)};
      write_locked(fact);
    }
    return known.number;
  }

  std::uint64_t label(std::string_view text) {
    const std::lock_guard lock{lock_};
    if (const auto known = labels_.find(text); known != labels_.end()) return known->second;
    if (label_bytes_ > most_label_bytes) return 0;
    label_bytes_ += text.size() + sizeof(*labels_.begin());
    Event naming{.kind = Event::Kind::label, .label = labels_.size() + 1, .text = std::string{text}};
    labels_.emplace(text, naming.label);
    write_locked(naming);
    return naming.label;
  }

 private:
  struct Device {
    std::uint64_t number = 0;
    std::uint64_t total_bytes = 0;
    std::uint64_t traits = 0;
  };

  ProcessTrace() noexcept {
    detail::attempt([] { os::on_fork(nullptr, nullptr, [] { is_forked_child = true; }); });
    Event process{.kind = Event::Kind::process, .count = os::process_id(), .other = os::parent_process_id()};
    stop_on_failure([&] {
      process.text = detail::masked_command_line(os::command_line());
      writer_.emplace(detail::TraceWriter::join_run(run_settings().trace_path));
    });
    write_locked(process);
    // The launcher may be within the run.
    if (const auto rank = detail::launched_rank()) {
      Event fact{.kind = Event::Kind::fact, .text = fmt::format("rank\t{}", rank->index)};
      write_locked(fact);
    }
    if (writer_) start_sampler();
  }

  void write_locked(Event& event) noexcept {
    if (!writer_) return;
    if (own_thread_number == 0) own_thread_number = ++thread_count_;
    event.thread = own_thread_number;
    event.time_ns = now_ns();
    stop_on_failure([&] { writer_->write(event); });
  }

  template <class Step>
  void stop_on_failure(Step step) noexcept {
    try {
      step();
    } catch (const std::exception& error) {
      tell_user(error.what());
      tell_user("the recording stops here, and the program goes on");
      writer_.reset();
    }
  }

  detail::SpinLock lock_;
  std::optional<detail::TraceWriter> writer_;
  std::uint64_t thread_count_ = 0;
  std::map<std::string, Device> devices_;
  std::map<std::string, std::uint64_t, std::less<>> labels_;
  std::size_t label_bytes_ = 0;
};

template <class Step>
void with_trace(Step step) noexcept {
  const int saved = errno;
  if (ProcessTrace* trace = ProcessTrace::get()) detail::attempt([&] { step(*trace); });
  errno = saved;
}

}  // namespace

const detail::RunSettings& run_settings() noexcept {
  // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): the tracer cannot start without it.
  static const auto* const settings = new detail::RunSettings{detail::RunSettings::from_environment()};
  return *settings;
}

bool is_traced() noexcept {
  return !is_forked_child.load(std::memory_order_relaxed) && !run_settings().trace_path.empty();
}

Call::Call() noexcept : is_outermost_{!is_in_call && is_traced()} {
  if (is_outermost_) is_in_call = true;
}

Call::~Call() {
  if (!is_outermost_) return;
  is_in_call = false;
  if (std::exchange(is_sample_due, false)) sample_without_heaps();
}

void sample_after_call() noexcept { is_sample_due = true; }

OutsideCall::OutsideCall() noexcept : was_in_call_{std::exchange(is_in_call, false)} {}

OutsideCall::~OutsideCall() { is_in_call = was_in_call_; }

bool is_heap_calling() noexcept { return heap_call_depth != 0; }

void count_heap_calls(int change) noexcept { heap_call_depth += change; }

void record(Event event) noexcept {
  with_trace([&](ProcessTrace& trace) { trace.write(event); });
}

void record_here(Event event) noexcept {
  with_trace([&](ProcessTrace& trace) {
    event.stack = current_stack(record);
    trace.write(event);
  });
}

std::uint64_t now_ns() noexcept {
  const auto now = static_cast<std::uint64_t>(std::chrono::steady_clock::now().time_since_epoch().count());
  return detail::excess(now, run_settings().start_ns);
}

std::uint64_t device_number(std::string_view name, std::string_view product, std::uint64_t total_bytes,
                            std::uint64_t traits) noexcept {
  std::uint64_t number = 0;
  with_trace([&](ProcessTrace& trace) { number = trace.device(name, product, total_bytes, traits); });
  return number;
}

std::uint64_t label_number(std::string_view text) noexcept {
  std::uint64_t number = 0;
  if (!text.empty()) with_trace([&](ProcessTrace& trace) { number = trace.label(text); });
  return number;
}

void record_fact(std::string_view name, std::string_view value) noexcept {
  detail::attempt([&] { record({.kind = Event::Kind::fact, .text = fmt::format("{}\t{}", name, value)}); });
}

void tell_user(std::string_view text) noexcept {
  if (first_standard_error() && os::standard_error_identity() == first_standard_error()) detail::warn(text);
}

void notify_once(Event::Notice notice, std::string_view text, bool is_printed) noexcept {
  static std::atomic<std::uint64_t> given{0};
  const std::uint64_t bit = std::uint64_t{1} << number_of(notice);
  if ((given.fetch_or(bit) & bit) != 0) return;
  with_trace([&](ProcessTrace&) {
    if (is_printed) tell_user(text);
    record_here({.kind = Event::Kind::notice, .memory = number_of(notice), .text = std::string{text}});
  });
}

}  // namespace plimsoll::tracer
