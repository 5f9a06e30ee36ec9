#pragma once

#include <plimsoll/export.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <plimsoll/call_site.hpp>
#include <plimsoll/device.hpp>
#include <plimsoll/view.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace plimsoll {

class SharedRange;
namespace math {
class Operand;
}  // namespace math

/// Later releases add members at the end.
struct BufferOptions {
  /// Shown in errors, holders, advice and traces. It is copied.
  std::string_view label{};
  /// A view that needs a move is an Error with ErrorCode::implicit_move, and the buffer is never spilled.
  /// Without a value: PLIMSOLL_STRICT.
  std::optional<bool> strict{};
};

/// A range of elements. By default all from `first` on.
struct Part {
  std::size_t first = 0;
  std::size_t count = SIZE_MAX;
};

struct BufferStatistics {
  /// Each stretch of neighbouring stale bytes is one move.
  std::uint64_t moves = 0;
  std::uint64_t moved_bytes = 0;
  /// How often it has left a device under pressure.
  std::uint64_t spills = 0;
};

/// A costly habit of one buffer. Each kind is given once for a buffer.
struct Advice {
  enum class Kind : std::uint8_t { ping_pong = 1, small_copies = 2 };
  Kind kind = Kind::ping_pong;
  std::string label;
  /// Of the view that made the last move.
  std::string site;
  std::string message;
};

/// Runs on the thread that opened the view, with no lock held, and must not throw.
using AdviceHandler = std::function<void(const Advice&)>;
/// For the whole process. Returns the previous one. An empty handler selects the default, which prints the
/// message on standard error.
PLIMSOLL_API AdviceHandler set_advice_handler(AdviceHandler handler);

namespace detail {

enum class Intent : std::uint8_t { read = 1, write = 2, read_write = 3 };
enum class HostData : std::uint8_t { owned, borrowed, borrowed_with_write_back };

/// A Buffer without its type.
class PLIMSOLL_API RawBuffer {
 public:
  struct Shape {
    std::size_t count = 0;
    std::size_t element_bytes = 1;
    std::size_t alignment = 1;
  };

  RawBuffer() noexcept = default;
  /// `owner` is dropped once no work touches `data`.
  RawBuffer(const void* data, Shape shape, HostData how, std::shared_ptr<void> owner,
            const BufferOptions& options);
  RawBuffer(Shape shape, const Stream& stream, const BufferOptions& options, Site site);
  /// Without `release`, `pointer` is a block of the stream's device.
  RawBuffer(void* pointer, Shape shape, const Stream& stream, std::function<void()> release,
            const BufferOptions& options);
  RawBuffer(const SharedRange& range, const BufferOptions& options);

  [[nodiscard]] std::size_t size() const noexcept;
  /// Differs between buffers, and changes when a view that writes is opened.
  [[nodiscard]] std::uint64_t version() const;
  /// A null stream is the host.
  [[nodiscard]] RawView open(const Stream* stream, Intent intent, Part part, Site site) const;
  void prefetch(const Stream* stream, Part part, Site site) const;
  void copy_from(Source from, const Stream& stream, Part part, Site site) const;
  void evict(const Device& device) const;
  /// Brings all data to the host, and waits. Throws if a view is open.
  void settle() const;
  void set_pinned(bool is_pinned) const;
  void set_priority(int priority) const;
  [[nodiscard]] BufferStatistics statistics() const;

 private:
  [[nodiscard]] BufferCore& core() const;
  std::shared_ptr<BufferCore> core_;
};

}  // namespace detail

/// An array that is wherever it is needed. One rule holds: a view sees the newest data. Only stale parts
/// move, and work on different streams and devices is ordered without blocking the host.
///
/// Two views that are open at once may overlap only if both read; otherwise opening is an Error with
/// ErrorCode::view_conflict. A call that fails leaves the contents as they were. Every member that does not
/// move, assign or empty the Buffer is thread-safe. Destruction waits only for borrowed memory.
template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_const_v<T>,
                "a buffer moves its elements as bytes");

 public:
  /// Holds nothing, until it is assigned.
  Buffer() noexcept = default;
  Buffer(Buffer&&) noexcept = default;
  Buffer& operator=(Buffer&&) noexcept = default;
  ~Buffer() = default;

  /// Takes the vector's memory over, without a copy.
  explicit Buffer(std::vector<T>&& values, const BufferOptions& options = {})
      : vector_{std::make_shared<std::vector<T>>()} {
    raw_ = {values.data(), shape(values.size()), detail::HostData::owned, vector_, options};
    vector_->swap(values);
  }

  static Buffer copy_of(const T* values, std::size_t count, const BufferOptions& options = {}) {
    return Buffer{std::vector<T>(values, values + count), options};
  }
  /// Starts from the caller's memory, which it never writes. That must stay, unchanged, until the buffer is
  /// gone.
  static Buffer borrow(const T* values, std::size_t count, const BufferOptions& options = {}) {
    return Buffer{{values, shape(count), detail::HostData::borrowed, nullptr, options}};
  }
  /// Uses the caller's memory as its place on the host, and leaves the newest data there when it and its
  /// views are gone. Until then, touch that memory only through views. `lender` is dropped afterwards.
  static Buffer borrow_with_write_back(T* values, std::size_t count, const BufferOptions& options = {},
                                       std::shared_ptr<void> lender = {}) {
    return Buffer{
        {values, shape(count), detail::HostData::borrowed_with_write_back, std::move(lender), options}};
  }
  /// Takes over a block of device memory whose contents are ready in the order of `stream`.
  static Buffer adopt(T* block, std::size_t count, const Stream& stream, const BufferOptions& options = {}) {
    return Buffer{{block, shape(count), stream, nullptr, options}};
  }
  /// The same for any memory of the stream's device. It is never spilled. `release` runs, on any thread, once
  /// no work touches it.
  static Buffer adopt_foreign(T* pointer, std::size_t count, const Stream& stream,
                              std::function<void()> release, const BufferOptions& options = {}) {
    return Buffer{{pointer, shape(count), stream, release ? std::move(release) : [] {}, options}};
  }
  /// Starts on the stream's device, and has no host memory until it needs some.
  static Buffer uninitialized(std::size_t count, const Stream& stream, const BufferOptions& options = {},
                              CallSite site = CallSite::here()) {
    return Buffer{{shape(count), stream, options, {site}}};
  }

  [[nodiscard]] std::size_t size() const noexcept { return raw_.size(); }

  // On a stream: the data is there in stream order. They cannot be opened while the stream captures a graph.
  [[nodiscard]] View<const T> read(const Stream& stream, Part part = {},
                                   CallSite site = CallSite::here()) const {
    return View<const T>{raw_.open(&stream, detail::Intent::read, part, {site})};
  }
  /// Moves nothing in. What the work does not write is undefined afterwards.
  [[nodiscard]] View<T> write(const Stream& stream, Part part = {}, CallSite site = CallSite::here()) {
    return View<T>{raw_.open(&stream, detail::Intent::write, part, {site})};
  }
  [[nodiscard]] View<T> read_write(const Stream& stream, Part part = {}, CallSite site = CallSite::here()) {
    return View<T>{raw_.open(&stream, detail::Intent::read_write, part, {site})};
  }

  // On the host: they wait until the data is there.
  [[nodiscard]] View<const T> read_host(Part part = {}, CallSite site = CallSite::here()) const {
    return View<const T>{raw_.open(nullptr, detail::Intent::read, part, {site})};
  }
  [[nodiscard]] View<T> write_host(Part part = {}, CallSite site = CallSite::here()) {
    return View<T>{raw_.open(nullptr, detail::Intent::write, part, {site})};
  }
  [[nodiscard]] View<T> read_write_host(Part part = {}, CallSite site = CallSite::here()) {
    return View<T>{raw_.open(nullptr, detail::Intent::read_write, part, {site})};
  }

  // Moves on request, which strict mode allows. None waits.
  /// A large move overlaps with the stream's work: only the next view waits for it.
  void prefetch(const Stream& stream, Part part = {}, CallSite site = CallSite::here()) const {
    raw_.prefetch(&stream, part, {site});
  }
  void prefetch_host(Part part = {}, CallSite site = CallSite::here()) const {
    raw_.prefetch(nullptr, part, {site});
  }
  /// Frees its memory on a device, after saving what is only there. No view may be open on that device.
  void evict(const Device& device) const { raw_.evict(device); }
  /// See Stream::copy.
  void copy_from(Source from, const Stream& stream, Part part = {}, CallSite site = CallSite::here()) {
    raw_.copy_from(from, stream, part, {site});
  }
  void copy_to(Target to, const Stream& stream, Part part = {}) const {
    prefetch(stream, part);
    const View<const T> view = read(stream, part);
    stream.copy(to, view, view.block().bytes);
  }

  /// Does now, and waits for, the write-back that destruction would do, so that a failure can be caught.
  void write_back() const { raw_.settle(); }

  /// Waits, and leaves the buffer holding nothing. A vector that it took over comes back without a copy.
  [[nodiscard]] std::vector<T> take_vector() {
    std::vector<T> values;
    if (vector_) {
      raw_.settle();
      values.swap(*vector_);
    } else if (size() != 0) {
      prefetch_host();
      const View<const T> view = read_host();
      values.assign(view.begin(), view.end());
    }
    *this = {};
    return values;
  }

  /// A pinned buffer is never spilled.
  void pin() { raw_.set_pinned(true); }
  void unpin() { raw_.set_pinned(false); }
  /// Buffers with a lower priority are spilled first. It is zero at first.
  void set_priority(int priority) { raw_.set_priority(priority); }

  [[nodiscard]] BufferStatistics statistics() const { return raw_.statistics(); }

 private:
  friend class math::Operand;
  explicit Buffer(detail::RawBuffer raw) noexcept : raw_{std::move(raw)} {}
  static detail::RawBuffer::Shape shape(std::size_t count) noexcept { return {count, sizeof(T), alignof(T)}; }

  std::shared_ptr<std::vector<T>> vector_;
  detail::RawBuffer raw_;
};

}  // namespace plimsoll
