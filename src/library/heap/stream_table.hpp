#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "library/heap/timeline.hpp"

namespace plimsoll::detail {

/// Identifies a stream as a caller names it.
struct StreamRef {
  NativeStream handle = nullptr;
  /// It is zero for a raw handle, whose identity must be asked of the driver at each call.
  std::uint64_t id = 0;
  bool can_capture = false;
  bool is_unordered = false;

  /// Drivers count their streams from zero, and the second ids of id_for_uses have the top bit set.
  static constexpr std::uint64_t first_cache_id = (std::uint64_t{1} << 48U) + 512;
  /// Tells whether it stands for a BlockCache, and has no handle.
  [[nodiscard]] bool is_cache() const noexcept { return id >= first_cache_id && handle == nullptr; }

  /// Later work on an unordered queue may overtake earlier work. So its frees and uses count under a second
  /// id, and it gets their memory back as it would another stream's: once that work has finished, or behind a
  /// barrier.
  [[nodiscard]] std::uint64_t id_for_uses() const noexcept { return is_unordered ? ~id : id; }
};

/// Describes a stream for the length of one call.
struct ActiveStream {
  NativeStream handle = nullptr;
  /// It is zero for a raw stream that is capturing, or that the driver cannot identify.
  std::uint64_t id = 0;
  /// Outside a capture it follows the stream's work, and is null if the stream has no id. Inside one it
  /// follows the work that the stream was given before.
  std::shared_ptr<Timeline> timeline;
  bool has_owner = false;
  bool is_capturing = false;
  /// It belongs to an active capture, and is null once that capture has failed.
  std::shared_ptr<Timeline> graph_pool;
  /// It is not zero in an active capture. After a failure it names the last capture seen on this handle.
  std::uint64_t capture_id = 0;
  std::uint64_t branch = 0;
  /// A free must also wait for this work on other streams.
  SyncPoints other_work{};

  [[nodiscard]] bool is_in_capture(std::uint64_t capture) const noexcept {
    return capture != 0 && capture == capture_id;
  }

  /// Tells whether the fast paths can name it by its id.
  [[nodiscard]] bool may_free_quickly() const noexcept {
    return id != 0 && id < StreamRef::first_cache_id && !is_capturing;
  }

  /// Returns the epoch of the work queued so far, outside any capture.
  [[nodiscard]] Epoch stamp_now() const noexcept {
    return timeline->stamp_now(is_capturing ? nullptr : handle);
  }
};

/// Holds the timelines of one device's streams and captures, which all its heaps share. It is thread-safe.
class StreamTable {
 public:
  explicit StreamTable(std::shared_ptr<Driver> driver);

  /// The stream must not be capturing. Throws if it is another device's.
  std::shared_ptr<Timeline> timeline(std::uint64_t id, NativeStream handle);

  /// Returns the timeline of a new BlockCache, and an id that no stream has.
  std::pair<StreamRef, std::shared_ptr<Timeline>> add_cache();

  ActiveStream activate(const StreamRef& stream);
  /// Activates a stream for a free or a declared use. The result always has a timeline.
  ActiveStream activate_for_use(StreamRef stream);
  /// Returns a stand-in for a stream whose work ends at `fence`.
  [[nodiscard]] ActiveStream single_point(std::shared_ptr<const Fence> fence) const {
    return {.timeline = std::make_shared<Timeline>(driver_, std::move(fence))};
  }

  /// Until `detach`, the stream must stay alive, and captures in which it takes part draw on `pool`.
  void attach(const void* key, NativeStream handle, std::shared_ptr<Timeline> pool);
  void detach(const void* key) noexcept;

  [[nodiscard]] std::size_t entry_count() const;

 private:
  struct Attachment {
    NativeStream handle = nullptr;
    std::thread::id thread;
    std::shared_ptr<Timeline> pool;
  };

  /// Holds what was last known of a handle.
  struct LastSeen {
    std::weak_ptr<Timeline> timeline;
    std::uint64_t capture_id = 0;
  };

  /// The caller holds the mutex.
  std::shared_ptr<Timeline> add_timeline(std::uint64_t id, Timeline::Fencing fencing);
  void join_capture(ActiveStream& active);
  std::shared_ptr<Timeline> pool_of(std::uint64_t capture_id, NativeStream handle);

  std::shared_ptr<Driver> driver_;
  /// It stands for the earlier work of any raw stream that is capturing, and that was not seen before.
  std::shared_ptr<Timeline> unknown_stream_;

  mutable std::mutex mutex_;
  std::unordered_map<std::uint64_t, std::weak_ptr<Timeline>> timelines_;
  std::size_t sweep_at_ = 0;
  std::uint64_t cache_count_ = 0;
  /// The key is a capture's id. A graph keeps its entry from expiring.
  std::map<std::uint64_t, std::weak_ptr<std::shared_ptr<Timeline>>> pools_;
  std::unordered_map<NativeStream, LastSeen> last_seen_;
  std::map<const void*, Attachment> attachments_;
};

}  // namespace plimsoll::detail
