#include "tracer/tracer.hpp"

#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <fstream>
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
#include "tracer/sampler.hpp"
#include "tracer/stacks/stacks.hpp"

namespace plimsoll::inject {
namespace {

constexpr std::size_t most_label_bytes = std::size_t{16} << 20U;

// The library is loaded with the program, so this model is allowed. It needs no call, and no malloc.
[[gnu::tls_model("initial-exec")]] thread_local bool is_in_call = false;
[[gnu::tls_model("initial-exec")]] thread_local bool is_sample_due = false;
[[gnu::tls_model("initial-exec")]] thread_local std::uint64_t own_thread_number = 0;

/// What the parent's threads were doing is unknown there, and the drivers do not work.
std::atomic<bool> is_forked_child{false};

/// Another library's constructor may get here before this library's.
const std::optional<detail::os::FileIdentity>& first_standard_error() noexcept {
  static const auto identity = detail::os::standard_error_identity();
  return identity;
}

[[gnu::constructor]] void note_standard_error() { first_standard_error(); }

std::string command_line() {
  std::ifstream file{"/proc/self/cmdline"};
  std::vector<std::string> words;
  for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
  return detail::masked_command_line(words);
}

/// The process's part of the trace.
class Journal {
 public:
  /// Null outside a run, and in a forked child.
  static Journal* get() noexcept {
    if (is_forked_child.load(std::memory_order_relaxed)) return nullptr;
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): the tracer cannot start without it.
    static Journal* const journal = run_settings().trace_path.empty() ? nullptr : new Journal;
    return journal;
  }

  void write(Event& event) noexcept {
    const std::lock_guard lock{lock_};
    write_locked(event);
  }

  std::uint64_t device(std::string_view name, std::string_view product, std::uint64_t total_bytes) {
    const std::lock_guard lock{lock_};
    const auto [entry, is_new] = devices_.try_emplace(std::string{name}, devices_.size());
    if (is_new) {
      Event naming{
          .kind = Event::Kind::device, .device = entry->second, .bytes = total_bytes, .text = entry->first};
      write_locked(naming);
      Event fact{.kind = Event::Kind::fact, .text = fmt::format("{}\t{}", name, product)};
      write_locked(fact);
    }
    return entry->second;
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
  Journal() noexcept {
    pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
    Event process{.kind = Event::Kind::process,
                  .count = static_cast<std::uint64_t>(getpid()),
                  .other = static_cast<std::uint64_t>(getppid())};
    stop_on_failure([&] {
      process.text = command_line();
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
  std::map<std::string, std::uint64_t> devices_;
  std::map<std::string, std::uint64_t, std::less<>> labels_;
  std::size_t label_bytes_ = 0;
};

template <class Step>
void with_journal(Step step) noexcept {
  const int saved = errno;
  if (Journal* journal = Journal::get()) detail::attempt([&] { step(*journal); });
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

void record(Event event) noexcept {
  with_journal([&](Journal& journal) { journal.write(event); });
}

void record_here(Event event) noexcept {
  with_journal([&](Journal& journal) {
    event.stack = current_stack();
    journal.write(event);
  });
}

std::uint64_t now_ns() noexcept {
  const auto now = static_cast<std::uint64_t>(std::chrono::steady_clock::now().time_since_epoch().count());
  return detail::excess(now, run_settings().start_ns);
}

std::uint64_t device_number(std::string_view name, std::string_view product,
                            std::uint64_t total_bytes) noexcept {
  std::uint64_t number = 0;
  with_journal([&](Journal& journal) { number = journal.device(name, product, total_bytes); });
  return number;
}

std::uint64_t label_number(std::string_view text) noexcept {
  std::uint64_t number = 0;
  if (!text.empty()) with_journal([&](Journal& journal) { number = journal.label(text); });
  return number;
}

void record_fact(std::string_view name, std::string_view value) noexcept {
  detail::attempt([&] { record({.kind = Event::Kind::fact, .text = fmt::format("{}\t{}", name, value)}); });
}

void tell_user(std::string_view text) noexcept {
  if (first_standard_error() && detail::os::standard_error_identity() == first_standard_error())
    detail::warn(text);
}

void notify_once(Event::Notice notice, std::string_view text, bool is_printed) noexcept {
  static std::atomic<std::uint64_t> given{0};
  const std::uint64_t bit = std::uint64_t{1} << number_of(notice);
  if ((given.fetch_or(bit) & bit) != 0) return;
  with_journal([&](Journal&) {
    if (is_printed) tell_user(text);
    record_here({.kind = Event::Kind::notice, .memory = number_of(notice), .text = std::string{text}});
  });
}

}  // namespace plimsoll::inject
