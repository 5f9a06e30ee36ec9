#pragma once

#include <plimsoll/export.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <plimsoll/job/arrays.hpp>
#include <plimsoll/math.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

// Steps that run in one arena, whose size is known beforehand. Later releases add members at the end of these
// structs.

namespace plimsoll {
namespace detail::job {
enum class Role : std::uint8_t { temporary, input, output, kept, external };

struct Declaration {
  Role role;
  std::string_view name;
  std::size_t count;
  std::size_t element_bytes;
  Element element;
  bool is_const;
  const void* pointer;
};
}  // namespace detail::job

struct JobOptions {
  /// The most that JobPlan::total_bytes may be. Leaner algorithms are chosen where that takes them.
  std::size_t limit_bytes = SIZE_MAX;
  /// For each search for offsets, as in PlanOptions.
  std::uint64_t work_limit = 20'000;
};

/// An array, a step's scratch or an operation's state, and its place in the arena.
struct JobPart {
  std::string name;
  std::size_t offset = 0;
  /// A multiple of 256, as the offset is.
  std::size_t bytes = 0;
};

struct JobPlan {
  /// The budget that the job needs: the arena in whole pages, and the vendor bytes.
  std::size_t total_bytes = 0;
  std::size_t arena_bytes = 0;
  /// All that is charged by name on the device, such as handles and FFT tables. It is on the budget already.
  std::size_t vendor_bytes = 0;
  /// Parts that can all be live at once, largest first, and their sum. No arena can be smaller than that.
  std::vector<JobPart> peak{};
  std::size_t peak_live_bytes = 0;
  /// All that take bytes.
  std::vector<JobPart> parts{};
  /// For each step. Empty for the caller's kernels.
  std::vector<std::string> algorithms{};
};

/// What a kernel of the caller's is given, for the length of the call. To ask for anything that the step did
/// not declare is an Error.
class PLIMSOLL_API JobContext {
 public:
  JobContext(const JobContext&) = delete;
  JobContext& operator=(const JobContext&) = delete;
  ~JobContext() = default;

  /// All the step's work must be queued here.
  [[nodiscard]] const Stream& stream() const noexcept;
  template <class T>
  [[nodiscard]] const T* read(const JobArray<T>& array) const {
    return static_cast<const T*>(reach(array, false));
  }
  template <class T>
  [[nodiscard]] T* write(const JobArray<T>& array) const {
    return static_cast<T*>(reach(array, true));
  }
  /// The next piece of the declared scratch. The first is aligned to 256 bytes, and later ones for a T.
  template <class T = std::byte>
  [[nodiscard]] T* scratch(std::size_t count) {
    static_assert(alignof(T) <= 256, "a job aligns to 256 bytes");
    return static_cast<T*>(carve(count, sizeof(T), alignof(T)));
  }

 private:
  friend class detail::job::Core;
  JobContext(const detail::job::Core& core, std::size_t step) noexcept : core_{core}, step_{step} {}
  [[nodiscard]] void* reach(const AnyJobArray& array, bool writes) const;
  [[nodiscard]] void* carve(std::size_t count, std::size_t element_bytes, std::size_t alignment);

  const detail::job::Core& core_;
  std::size_t step_;
  std::size_t carved_bytes_ = 0;
};

/// Called in each run, on the running thread, to queue the step's work.
using JobKernel = std::function<void(JobContext&)>;

/// Declare arrays, add steps, plan, reserve, and run any number of times. A run gives the results that its
/// steps would give one after another: the job makes streams wait wherever two steps touch one array and one
/// of them writes it. Other steps on different streams may overlap, and so never share memory.
///
/// One thread at a time may use a job. A declaration that is refused changes nothing.
class PLIMSOLL_API Job {
 public:
  /// An empty handle, to be assigned later.
  Job() noexcept;
  explicit Job(const Device& device);
  Job(Job&&) noexcept;
  Job& operator=(Job&&) noexcept;
  /// Frees the arena in the order of the last stream that reserve or run was given.
  ~Job();

  /// Lives from the first step that writes it to the last that uses it.
  template <class T>
  [[nodiscard]] JobArray<T> temporary(std::string_view name, std::size_t count) {
    return declare<T>(Role::temporary, name, count);
  }
  /// Fill it before every run: after its last step, its bytes serve others.
  template <class T>
  [[nodiscard]] JobArray<T> input(std::string_view name, std::size_t count) {
    return declare<T>(Role::input, name, count);
  }
  /// Can be read from the end of one run to the start of the next.
  template <class T>
  [[nodiscard]] JobArray<T> output(std::string_view name, std::size_t count) {
    return declare<T>(Role::output, name, count);
  }
  /// Keeps its contents from run to run. It can be filled and read between them.
  template <class T>
  [[nodiscard]] JobArray<T> kept(std::string_view name, std::size_t count) {
    return declare<T>(Role::kept, name, count);
  }
  /// The same, in memory of the caller's that outlives the runs. No two of these may overlap. A math step
  /// takes it to be new in each run, unless the step's options have `assumes_unchanged`.
  template <class T>
  [[nodiscard]] JobArray<T> external(std::string_view name, T* pointer, std::size_t count) {
    return declare<T>(Role::external, name, count, pointer);
  }

  /// A math operation. For spgemm and spadd the size of `c` is the capacity for the result. Later steps
  /// describe that result with its capacity for its nonzeros, and are run with the true number.
  JobStep add(const Stream& stream, const math::Description& description, const JobArguments& arguments,
              const math::Options& options = {});
  /// A kernel of the caller's.
  JobStep add(const Stream& stream, std::string_view name, const JobUses& uses, JobKernel kernel);
  /// The two have the same size.
  template <class T, class U>
  JobStep copy(const Stream& stream, const JobArray<T>& to, const JobArray<U>& from) {
    static_assert(std::is_same_v<T, std::remove_const_t<U>>, "a copy is between arrays of one type");
    return copy_bytes(stream, to, from);
  }
  template <class T>
  JobStep fill(const Stream& stream, const JobArray<T>& to, const std::common_type_t<T>& value) {
    return add(stream, "fill", {{}, {to}},
               [to, value](JobContext& step) { step.stream().fill(step.write(to), value, to.size()); });
  }
  /// Makes `second` wait for `first`, which was added before it. That lets their memory be shared.
  void order(JobStep first, JobStep second);

  /// Chooses algorithms and offsets. Of the device's memory it takes only the vendor bytes. If the limit
  /// cannot be met it throws OutOfMemory, which names the peak. Once it has succeeded nothing more can be
  /// declared, but until reserve it can be called again.
  JobPlan plan(const JobOptions& options = {});
  /// Takes the arena, for work queued on `stream` from now on. It plans if that has not been done.
  void reserve(const Stream& stream);

  /// Where an array other than a temporary lies, from reserve on. Touch it in the order of the last stream
  /// that reserve or run was given. To ask for a kept array tells the job that it may be written before the
  /// next run.
  template <class T>
  [[nodiscard]] T* data(const JobArray<T>& array) const {
    return static_cast<T*>(locate(array));
  }
  /// Says that the caller has rewritten an array: a kept one through a pointer from before the last run, or
  /// an external one that a step assumes to be unchanged.
  void changed(const AnyJobArray& array);

  /// Queues the steps, after the work of `stream` so far and after the previous run. The later work of
  /// `stream` comes after them all. It reserves if that has not been done, and takes no other memory on the
  /// device. If a step throws, the later ones are left out, and the job can be run again.
  void run(const Stream& stream);
  /// Of the sparse result of a step, as it was last queued.
  [[nodiscard]] std::int64_t nonzeros(JobStep step) const;

  explicit operator bool() const noexcept { return core_ != nullptr; }

 private:
  using Role = detail::job::Role;

  template <class T>
  JobArray<T> declare(Role role, std::string_view name, std::size_t count, const void* pointer = nullptr) {
    static_assert(std::is_trivially_copyable_v<T>, "a job runs no constructors or destructors");
    static_assert(alignof(T) <= 256, "a job aligns to 256 bytes");
    return JobArray<T>{
        declare_any({role, name, count, sizeof(T), detail::element_of<std::remove_const_t<T>>(),
                     std::is_const_v<T>, pointer})};
  }
  [[nodiscard]] AnyJobArray declare_any(const detail::job::Declaration& declaration);
  JobStep copy_bytes(const Stream& stream, const AnyJobArray& to, const AnyJobArray& from);
  [[nodiscard]] void* locate(const AnyJobArray& array) const;
  [[nodiscard]] detail::job::Core& core() const;

  std::unique_ptr<detail::job::Core> core_;
};

/// The largest size from `least` to `most` for which the job that `describe` declares meets the limit in
/// `options`, or nothing. It plans about 2 log2(size) jobs, none of more than twice that size, and reserves
/// none. If a larger job can need less than a smaller one, the result fits but may not be the largest.
PLIMSOLL_API std::optional<std::size_t> largest_job_size(
    const Device& device, std::size_t least, std::size_t most, const JobOptions& options,
    const std::function<void(Job&, std::size_t)>& describe);

}  // namespace plimsoll
