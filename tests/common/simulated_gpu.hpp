#pragma once

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "support/base/range.hpp"

namespace plimsoll::test {

/// Owns a file descriptor. The stand-ins link none of the product, so they cannot use its class.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) noexcept : number_{number} {}
  Descriptor(Descriptor&& other) noexcept : number_{std::exchange(other.number_, -1)} {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  [[nodiscard]] int get() const noexcept { return number_; }
  explicit operator bool() const noexcept { return number_ >= 0; }

 private:
  int number_;
};

using detail::Address;
using detail::Range;

/// The calls that can be made to fail.
enum class Call : std::uint8_t { reserve, create, map, grant, chunk, make_event, record, wait, copy };

struct Refusal {
  bool is_out_of_memory = false;
};

/// A GPU for both test doubles. Its memory is real, but its streams advance only when told or waited for,
/// and then no further than needed. It notes as a violation every access that races with a queued one or
/// touches unmapped memory, every unmapping under queued work, and every misuse of a mapping call.
/// Calls that the device refuses throw Refusal.
class SimulatedGpu {
 public:
  static constexpr std::size_t page_bytes = std::size_t{2} << 20U;

  struct Stream;
  /// A position in a stream, and all that is ordered before it.
  struct Point {
    std::shared_ptr<Stream> stream;
    std::uint64_t position = 0;
    std::map<std::shared_ptr<Stream>, std::uint64_t> after{};
  };
  struct Access {
    Range range;
    bool writes = false;
  };

  explicit SimulatedGpu(std::size_t total_bytes);

  Address reserve(std::size_t bytes, std::size_t alignment);
  void unreserve(Range range);
  /// A page on the host takes nothing of the card.
  std::uint64_t create_page(std::size_t bytes, bool is_on_host = false);
  void release_page(std::uint64_t page);
  void map(Range range, std::uint64_t page);
  void grant(Range range);
  void unmap(Range range);
  Address allocate_chunk(std::size_t bytes);
  void free_chunk(Address address);

  std::shared_ptr<Stream> create_stream();
  static std::uint64_t id_of(const Stream& stream);
  /// Accesses outside the device's addresses are taken to be the host's.
  void enqueue(Stream& stream, std::function<void()> work, const std::vector<Access>& accesses = {});
  Point end_of(const std::shared_ptr<Stream>& stream);
  /// A point after the work of every stream, destroyed ones included.
  Point end_of_all();
  void order_after(Stream& stream, const Point& point);
  bool has_reached(const Point& point);
  void run_to(const Point& point);
  /// Runs up to `count` commands of one of the streams that have any.
  void advance(std::size_t choice, std::size_t count);
  void run_all();

  /// Counts the call, and throws if it is to fail.
  void admit(Call call);
  /// The `k`-th of these calls from now, counted from one, fails once.
  void fail_call(std::vector<Call> calls, unsigned k, Refusal refusal = {});
  /// False if that call never came.
  bool end_faults();
  void refuse_everything();
  /// Another process holds this much of the card.
  void set_taken_by_others(std::size_t bytes);
  /// Makes this unused device one card with those of other processes: `used_bytes` is in memory that they
  /// share.
  void share_card(std::atomic<std::size_t>& used_bytes) { card_used_bytes_ = &used_bytes; }

  void violate(const std::string& what);
  std::vector<std::string> take_violations();
  void allow_aliases(bool allowed) { allows_aliases_ = allowed; }

  [[nodiscard]] std::size_t total_bytes() const { return total_bytes_; }
  std::size_t free_bytes();
  std::size_t used_bytes();
  /// All pages on the host together, and whether an address leads to one of them.
  std::size_t host_bytes();
  bool is_on_host(Address address);
  /// Since the last call.
  std::size_t take_peak_bytes();
  std::uint64_t call_count(Call call);
  /// Reservations, pages and mappings that are outstanding.
  std::size_t object_count();
  /// Whether the address is one of the device's, mapped or not.
  bool owns(Address address);
  /// The file that holds all pages. `physical` gives offsets in it.
  [[nodiscard]] int file() const { return file_.get(); }
  /// Where the bytes of a range really are. Empty unless all of it is accessible.
  std::vector<Range> physical(Range range);
  /// The whole pages that a range touches.
  std::vector<Range> pages_under(Range range);

 private:
  using Lock = std::unique_lock<std::recursive_mutex>;
  struct Mapping {
    Range page;
    bool is_accessible = false;
  };
  struct Command;

  [[nodiscard]] bool is_reserved(Address address) const;
  [[nodiscard]] bool is_mapped(std::uint64_t page) const;
  void free_if_unused(Range page);
  void check_against_queued(const Stream& stream, const Command& command);
  void run_next(Stream& stream, Lock& lock);
  void run_to(Stream& stream, std::uint64_t position, Lock& lock);

  std::recursive_mutex mutex_;
  std::condition_variable_any progressed_;
  Descriptor file_;
  std::size_t total_bytes_;
  std::size_t used_bytes_ = 0;
  std::size_t peak_bytes_ = 0;
  std::size_t taken_by_others_ = 0;
  std::atomic<std::size_t>* card_used_bytes_ = nullptr;
  std::uint64_t file_bytes_ = page_bytes;
  bool allows_aliases_ = true;
  std::map<Address, std::size_t> reservations_;
  /// By offset in the file, which is also the handle.
  std::map<std::uint64_t, std::size_t> pages_;
  /// These stay until they are unmapped too.
  std::map<std::uint64_t, std::size_t> host_pages_;
  std::map<Address, Mapping> mappings_;
  /// Those with commands, by id.
  std::map<std::uint64_t, std::shared_ptr<Stream>> busy_streams_;

  std::map<Call, std::uint64_t> call_counts_;
  std::vector<Call> failing_calls_;
  unsigned calls_to_failure_ = 0;
  Refusal refusal_;
  bool refuses_everything_ = false;
  std::vector<std::string> violations_;
};

}  // namespace plimsoll::test
