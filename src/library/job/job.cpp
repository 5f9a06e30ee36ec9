#include <algorithm>
#include <plimsoll/job.hpp>

#include "library/device/transfers_in_flight.hpp"
#include "library/job/core.hpp"

namespace plimsoll {

using detail::job::reject;

AnyJobArray AnyJobArray::part(std::size_t first, std::size_t count, std::size_t element_bytes) const {
  const std::size_t size = bytes_ / element_bytes;
  if (first > size || count > size - first) {
    const detail::UnwindGuard guard;
    reject("a slice of {} elements from {} is outside an array of {}", count, first, size);
  }
  AnyJobArray slice = *this;
  slice.offset_ += first * element_bytes;
  slice.bytes_ = count * element_bytes;
  return slice;
}

const Stream& JobContext::stream() const noexcept { return core_.stream_of(step_); }
void* JobContext::reach(const AnyJobArray& array, bool writes) const {
  return core_.reach(step_, array, writes);
}

void* JobContext::carve(std::size_t count, std::size_t element_bytes, std::size_t alignment) {
  if (count == 0) return nullptr;
  const auto& step = core_.step_at(step_);
  const std::size_t offset = detail::align_up(carved_bytes_, alignment);
  if (count > detail::excess(step.scratch_bytes, offset) / element_bytes) {
    reject("{} asks for {} elements of {} bytes as scratch. It declared {} bytes, and has taken {}",
           step.name, count, element_bytes, step.scratch_bytes, offset);
  }
  carved_bytes_ = offset + (count * element_bytes);
  return core_.in_arena(step.scratch_offset + offset);
}

Job::Job() noexcept = default;
Job::Job(const Device& device) : core_{std::make_unique<detail::job::Core>(device)} {}
Job::Job(Job&&) noexcept = default;

Job& Job::operator=(Job&& other) noexcept {
  Job old{std::move(other)};
  std::swap(core_, old.core_);
  return *this;
}

Job::~Job() {
  // A forked child leaves its parent's fences alone.
  if (core_ && core_->is_inherited()) (void)core_.release();
}

detail::job::Core& Job::core() const {
  if (core_) return *core_;
  const detail::UnwindGuard guard;
  reject("the Job handle is empty");
}

AnyJobArray Job::declare_any(const detail::job::Declaration& declaration) {
  const detail::UnwindGuard guard;
  return core().declare(declaration);
}

JobStep Job::add(const Stream& stream, const math::Description& description, const JobArguments& arguments,
                 const math::Options& options) {
  const detail::UnwindGuard guard;
  return core().add(stream, description, arguments, options);
}

JobStep Job::add(const Stream& stream, std::string_view name, const JobUses& uses, JobKernel kernel) {
  const detail::UnwindGuard guard;
  return core().add(stream, name, uses, std::move(kernel));
}

JobStep Job::copy_bytes(const Stream& stream, const AnyJobArray& to, const AnyJobArray& from) {
  const detail::UnwindGuard guard;
  return core().copy(stream, to, from);
}

void Job::order(JobStep first, JobStep second) {
  const detail::UnwindGuard guard;
  core().order(first, second);
}
JobPlan Job::plan(const JobOptions& options) {
  const detail::UnwindGuard guard;
  return core().plan(options);
}
void Job::reserve(const Stream& stream) {
  const detail::UnwindGuard guard;
  core().reserve(stream);
}
void* Job::locate(const AnyJobArray& array) const {
  const detail::UnwindGuard guard;
  return core().locate(array);
}
void Job::changed(const AnyJobArray& array) {
  const detail::UnwindGuard guard;
  core().changed(array);
}
void Job::run(const Stream& stream) {
  const detail::UnwindGuard guard;
  core().run(stream);
}
std::int64_t Job::nonzeros(JobStep step) const {
  const detail::UnwindGuard guard;
  return core().nonzeros(step);
}

std::optional<std::size_t> largest_job_size(const Device& device, std::size_t least, std::size_t most,
                                            const JobOptions& options,
                                            const std::function<void(Job&, std::size_t)>& describe) {
  const detail::UnwindGuard guard;
  if (least > most) reject("the least size, {}, is above the most, {}", least, most);
  if (!describe) reject("the function that describes the job is empty");
  const auto fits = [&](std::size_t size) {
    try {
      Job job{device};
      describe(job, size);
      (void)job.plan(options);
      return true;
    } catch (const OutOfMemory&) {
      return false;
    }
  };
  if (!fits(least)) return std::nullopt;
  // It doubles before it halves: to plan a job far too large would have vendors make tables to match.
  for (bool is_doubling = true; least < most;) {
    const std::size_t span = most - least;
    const std::size_t size =
        least + (is_doubling ? std::clamp<std::size_t>(least, 1, span) : span - (span / 2));
    if (fits(size)) {
      least = size;
    } else {
      most = size - 1;
      is_doubling = false;
    }
  }
  return least;
}

}  // namespace plimsoll
