// CuPy's allocator. plimsoll/cupy.py installs it.

#include <pthread.h>

#include <map>
#include <memory>
#include <plimsoll/block_cache.hpp>
#include <vector>

#include "binding.hpp"

namespace plimsoll::python {
namespace {

constexpr std::uintptr_t legacy_stream = 1;
constexpr std::uintptr_t per_thread_stream = 2;

std::uintptr_t handle_of_cupy(nb::handle stream) {
  static PyObject* const name = PyUnicode_InternFromString("ptr");
  return nb::cast<std::uintptr_t>(stream.attr(nb::handle{name}));
}

/// What CuPy has on one device. The GIL guards it.
///
/// As in CuPy's own pool, a freed block serves only the handle that it was made on, until a shortage or a
/// release. CUDA issues a destroyed stream's handle again at once, even with work pending. So a Stream that
/// the program has dropped is kept until it is idle.
class CupyCard {
 public:
  CupyCard(Device device, int index, MemoryKind kind, nb::handle cuda)
      : device_{std::move(device)},
        index_{index},
        kind_{kind},
        current_stream_{cuda.attr("get_current_stream")},
        own_stream_type_{cuda.attr("Stream")},
        legacy_follower_{call_python(own_stream_type_)},
        follower_handle_{handle_of_cupy(legacy_follower_)} {}

  [[nodiscard]] const Device& device() const noexcept { return device_; }
  [[nodiscard]] MemoryKind kind() const noexcept { return kind_; }
  [[nodiscard]] nb::object current_stream() const { return call_python(current_stream_, index_); }
  /// Its owner may have destroyed it.
  [[nodiscard]] bool is_external(nb::handle stream) const {
    return !nb::isinstance(stream, own_stream_type_);
  }

  // These need no GIL.
  [[nodiscard]] Stream raw(std::uintptr_t handle) const { return device_.raw_stream(to_pointer(handle)); }
  [[nodiscard]] bool captures(std::uintptr_t handle) const {
    return handle > legacy_stream && is_capturing(raw(handle));
  }
  /// A fence on the legacy stream would make all blocking streams wait for each other. One on a blocking
  /// stream that has no other work ends at the same time.
  [[nodiscard]] Stream stream_to_fence(std::uintptr_t handle) const {
    return raw(handle <= legacy_stream ? follower_handle_ : handle);
  }

  /// The result lives as long as the card.
  const BlockCache& cache_of(const nb::object& stream, std::uintptr_t handle) {
    const bool is_own = handle > per_thread_stream && !is_external(stream);
    if (is_own && !kept_streams_.contains(handle)) {
      drop_idle_streams();
      kept_streams_.emplace(handle, stream);
    }
    const std::pair key{handle == per_thread_stream ? pthread_self() : std::max(handle, legacy_stream),
                        is_own};
    if (const auto known = caches_.find(key); known != caches_.end()) return known->second;
    return caches_.emplace(key, without_gil([&] { return BlockCache{device_, "cupy", kind_}; }))
        .first->second;
  }

  /// Counts an array as CuPy's pool would, rounded up.
  void count(std::size_t bytes, bool is_made) noexcept {
    bytes = (bytes + BlockCache::alignment - 1) / BlockCache::alignment * BlockCache::alignment;
    used_bytes_ = is_made ? used_bytes_ + bytes : used_bytes_ - bytes;
    peak_bytes_ = std::max(peak_bytes_, used_bytes_);
  }
  /// Returns the bytes of the live arrays, and their peak since the last release.
  [[nodiscard]] std::pair<std::size_t, std::size_t> usage() const noexcept {
    return {used_bytes_, peak_bytes_};
  }

  void release() {
    peak_bytes_ = used_bytes_;
    std::vector<BlockCache> caches;
    caches.reserve(caches_.size());
    for (const auto& [key, cache] : caches_) caches.push_back(cache);
    const WithoutGil released;
    for (const BlockCache& cache : caches) cache.release();
    device_.trim();
  }

 private:
  void drop_idle_streams() {
    std::vector<nb::object>
        dropped;  // Their destruction runs Python code, so it waits until the loop is over.
    std::erase_if(kept_streams_, [&](auto& entry) {
      if (Py_REFCNT(entry.second.ptr()) != 1 || !is_known_idle(raw(entry.first))) return false;
      dropped.push_back(std::move(entry.second));
      return true;
    });
  }

  Device device_;
  int index_;
  MemoryKind kind_;
  nb::object current_stream_;
  nb::object own_stream_type_;
  nb::object legacy_follower_;
  std::uintptr_t follower_handle_;
  /// By handle, and by whether it is a Stream's. Nothing tells when an external stream's work has ended.
  std::map<std::pair<std::uintptr_t, bool>, BlockCache> caches_;
  std::map<std::uintptr_t, nb::object> kept_streams_;
  std::size_t used_bytes_ = 0;
  std::size_t peak_bytes_ = 0;
};

/// What a MemoryPointer of CuPy's owns.
class CupyBlock {
 public:
  CupyBlock(CupyCard& card, const nb::object& stream)
      : card_{card}, handle_{handle_of_cupy(stream)}, cache_{card.cache_of(stream, handle_)} {}
  CupyBlock(const CupyBlock&) = delete;
  CupyBlock& operator=(const CupyBlock&) = delete;

  ~CupyBlock() {
    // While the interpreter ends, CuPy's modules may be gone, and so may its streams.
    if (pointer_ == nullptr || Py_IsInitialized() == 0) return;
    card_.count(bytes_, false);
    const std::optional<std::uintptr_t> current = current_handle();
    const WithoutGil released;
    if (current) {
      free_under(*current);
    } else {
      cache_.deallocate(pointer_);
    }
  }

  void allocate(std::size_t bytes, bool overflow) {
    take(bytes, overflow);
    bytes_ = bytes;
    card_.count(bytes, true);
  }
  [[nodiscard]] std::uintptr_t address() const noexcept { return to_address(pointer_); }

 private:
  void take(std::size_t bytes, bool overflow) {
    const WithoutGil released;
    // A graph keeps the addresses that it was captured with, so its memory stays with it.
    is_captured_ = card_.captures(handle_);
    const AllocateOptions options{
        .alignment = BlockCache::alignment, .label = "cupy", .kind = card_.kind(), .overflow = overflow};
    pointer_ = is_captured_ ? card_.device().allocate(bytes, card_.raw(handle_), options, {})
                            : cache_.allocate(bytes, overflow);
  }

  /// Nothing if the stream may be dead, or cannot be learnt.
  [[nodiscard]] std::optional<std::uintptr_t> current_handle() const noexcept {
    const nb::error_scope pending_error;
    try {
      const nb::object stream = card_.current_stream();
      const std::uintptr_t handle = handle_of_cupy(stream);
      const bool is_alive =
          handle <= per_thread_stream || (is_captured_ && handle == handle_) || !card_.is_external(stream);
      return is_alive ? std::optional{handle} : std::nullopt;
    } catch (const std::exception&) {
      return std::nullopt;
    }
  }

  /// An array that is dropped under another stream has most likely been used there, so that stream counts
  /// too.
  void free_under(std::uintptr_t current) noexcept {
    try {
      if (is_captured_ && current == handle_ && card_.captures(current)) {
        card_.device().deallocate(pointer_, card_.raw(current));
        return;
      }
      if (current != handle_ && !card_.captures(current))
        card_.device().declare_use(pointer_, card_.stream_to_fence(current));
      // NOLINTNEXTLINE(bugprone-empty-catch): CuPy's own pool follows no other stream either.
    } catch (const std::exception&) {
    }
    cache_.deallocate(pointer_);
  }

  CupyCard& card_;
  std::uintptr_t handle_;
  const BlockCache& cache_;
  bool is_captured_ = false;
  void* pointer_ = nullptr;
  std::size_t bytes_ = 0;
};

/// What cupy.cuda.set_allocator takes.
class CupyAllocator {
 public:
  /// `cuda` is the module cupy.cuda. `open` gives the device of an index, and `refuse` raises CuPy's error.
  CupyAllocator(nb::handle cuda, nb::object open, nb::object refuse, bool is_plain)
      : cuda_{nb::borrow(cuda)},
        current_device_{cuda.attr("runtime").attr("getDevice")},
        memory_type_{cuda.attr("UnownedMemory")},
        pointer_type_{cuda.attr("MemoryPointer")},
        open_{std::move(open)},
        refuse_{std::move(refuse)},
        kind_{is_plain ? MemoryKind::shareable : MemoryKind::device},
        cards_(nb::cast<std::size_t>(cuda.attr("runtime").attr("getDeviceCount")())) {}

  nb::object allocate(std::size_t bytes) {
    const int index = cards_.size() == 1 ? 0 : nb::cast<int>(call_python(current_device_));
    CupyCard& card = card_at(index);
    auto block = std::make_unique<CupyBlock>(card, card.current_stream());
    fill(*block, bytes);
    const std::uintptr_t address = block->address();
    // A capsule costs less than an object of a bound class, which nanobind enters in a table.
    const nb::capsule owner{block.release(),
                            [](void* owned) noexcept { delete static_cast<CupyBlock*>(owned); }};
    return pointer_type_(memory_type_(address, bytes, owner, index), 0);
  }

  void set_overflow(bool overflow) noexcept { overflow_ = overflow; }

  void release(std::size_t index) {
    if (CupyCard* card = cards_.at(index)) card->release();
  }

  [[nodiscard]] std::pair<std::size_t, std::size_t> usage(std::size_t index) const {
    const CupyCard* card = cards_.at(index);
    return card != nullptr ? card->usage() : std::pair<std::size_t, std::size_t>{};
  }

 private:
  CupyCard& card_at(int index) {
    CupyCard*& card = cards_.at(static_cast<std::size_t>(index));
    if (card == nullptr) {
      auto made =
          std::make_unique<CupyCard>(nb::cast<Device>(call_python(open_, index)), index, kind_, cuda_);
      if (card == nullptr) card = made.release();  // Python code has run, and so may another thread.
    }
    return *card;
  }

  void fill(CupyBlock& block, std::size_t bytes) const {
    for (const bool is_last_try : {false, true}) {
      try {
        block.allocate(bytes, overflow_);
        return;
      } catch (const OutOfMemory& error) {
        if (is_last_try) call_python(refuse_, to_text(error.what()), bytes, error.shortage().budget_bytes);
      }
      call_python(nb::module_::import_("gc").attr("collect"));  // Arrays in cycles hold memory too.
    }
  }

  nb::object cuda_;
  nb::object current_device_;
  nb::object memory_type_;
  nb::object pointer_type_;
  nb::object open_;
  nb::object refuse_;
  MemoryKind kind_;
  bool overflow_ = false;
  /// By CuPy's index, and null until first used. They are never destroyed, as arrays may outlive the
  /// allocator.
  std::vector<CupyCard*> cards_;
};

}  // namespace

void bind_cupy(nb::module_& module) {
  // Without a name for the argument, nanobind takes its short path.
  nb::class_<CupyAllocator>{module, "CupyAllocator"}
      .def("allocate", &CupyAllocator::allocate)
      .def("set_overflow", &CupyAllocator::set_overflow, "overflow"_a)
      .def("release", &CupyAllocator::release, "index"_a)
      .def("usage", &CupyAllocator::usage, "index"_a);
  module.def(
      "cupy_allocator",
      [](nb::handle cuda, nb::object open, nb::object refuse, bool is_plain) {
        return CupyAllocator{cuda, std::move(open), std::move(refuse), is_plain};
      },
      "cuda"_a, "open"_a, "refuse"_a, "is_plain"_a);
}

}  // namespace plimsoll::python
