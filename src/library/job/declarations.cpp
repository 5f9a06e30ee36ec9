// A job's arrays and steps, and the order that their data implies.

#include <algorithm>
#include <atomic>

#include "library/device/access.hpp"
#include "library/job/core.hpp"

namespace plimsoll::detail::job {
namespace {

std::uint64_t next_job_id() noexcept {
  static std::atomic<std::uint64_t> last{0};
  return ++last;
}

}  // namespace

Core::Core(Device device) : device_{std::move(device)}, id_{next_job_id()} {
  if (!device_.info().has_pointers) {
    fail(ErrorCode::unsupported, "jobs are not supported on this device, {}: it has no pointers",
         device_.info().name);
  }
}

void Core::require_open(std::string_view action) const {
  if (phase_ != Phase::declaring) reject("cannot {}: the job has been planned", action);
}

void Core::refuse_within_step(std::string_view action) const {
  if (phase_ == Phase::running) reject("a step cannot call {} on its own job", action);
}

Slice Core::slice_of(const AnyJobArray& array) const {
  if (!array) reject("the JobArray handle is empty");
  if (array.job_ != id_) reject("the array belongs to another job");
  return {array.index_, array.offset_, array.bytes_};
}

std::size_t Core::index_of(JobStep step) const {
  if (step.job_ == 0) reject("the JobStep handle is empty");
  if (step.job_ != id_) reject("the step belongs to another job");
  return step.index_;
}

std::string Core::step_name(std::string_view label) const {
  return fmt::format("step {} ({})", steps_.size(), label);
}

AnyJobArray Core::declare(const Declaration& declaration) {
  const auto& [role, name, count, element_bytes, element, is_const, pointer] = declaration;
  require_open("declare an array");
  if (count > largest_block_bytes / element_bytes) {
    reject("the array {} has {} elements of {} bytes, and the limit is {} bytes", in_quotes(name), count,
           element_bytes, largest_block_bytes);
  }
  const Range range{address_of(pointer), count * element_bytes};
  const bool is_callers = role == Role::external && range.bytes != 0;
  if (is_callers) {
    if (pointer == nullptr) reject("the external array {} is null", in_quotes(name));
    if (auto below = externals_.lower_bound(range.end()); below != externals_.begin()) {
      const ArrayRecord& other = arrays_[(--below)->second];
      if (other.address + other.bytes > range.address) {
        reject("the external arrays {} and {} overlap: declare one, and take slices of it",
               in_quotes(other.name), in_quotes(name));
      }
    }
  }
  AnyJobArray array;
  array.job_ = id_;
  array.index_ = arrays_.size();
  array.bytes_ = range.bytes;
  arrays_.push_back({std::string{name}, role, range.bytes, element, is_const, range.address});
  if (is_callers) externals_.emplace(range.address, array.index_);
  return array;
}

void Core::check(const Stream& stream, const StepRecord& step) const {
  (void)Access::ref(stream, Access::core(device_));
  for (const Slice& read : step.reads) {
    const ArrayRecord& array = arrays_[read.array];
    const bool starts_empty = array.role == Role::temporary || array.role == Role::output;
    if (starts_empty && array.writer_count == 0 && read.bytes != 0) {
      reject("{} reads {} before any step has written it", step.name, in_quotes(array.name));
    }
  }
  for (const Slice& write : step.writes) {
    const ArrayRecord& array = arrays_[write.array];
    if (array.is_const) reject("{} writes {}, which is const", step.name, in_quotes(array.name));
  }
}

JobStep Core::append(const Stream& stream, StepRecord step) {
  const auto known = std::ranges::find(streams_, stream.native(), &Stream::native);
  StepOrder turn{static_cast<std::size_t>(known - streams_.begin())};
  if (known == streams_.end()) streams_.push_back(stream);

  const auto moment = static_cast<Moment>(steps_.size() + 1);
  for (const Slice& write : step.writes) {
    ArrayRecord& array = arrays_[write.array];
    if (array.last_writer == moment) continue;
    turn.follows.insert(turn.follows.end(), std::ranges::lower_bound(array.uses, array.last_writer),
                        array.uses.end());
    array.uses.push_back(moment);
    array.last_writer = moment;
    ++array.writer_count;
  }
  for (const Slice& read : step.reads) {
    ArrayRecord& array = arrays_[read.array];
    if (!array.uses.empty() && array.uses.back() == moment) continue;
    if (array.last_writer != 0) turn.follows.push_back(array.last_writer);
    array.uses.push_back(moment);
  }
  // Columns that are replaced are no longer those that were counted.
  for (const Slice& write : step.writes) {
    if (std::ranges::count(step.reads, write.array, &Slice::array) != 0) continue;
    auto& results = arrays_[write.array].results;
    results.erase(results.lower_bound(write.offset), results.lower_bound(write.offset + write.bytes));
  }

  JobStep handle;
  handle.job_ = id_;
  handle.index_ = steps_.size();
  step_orders_.push_back(std::move(turn));
  steps_.push_back(std::move(step));
  return handle;
}

JobStep Core::add(const Stream& stream, std::string_view name, const JobUses& uses, JobKernel kernel) {
  require_open("add a step");
  StepRecord step{.name = step_name(name), .scratch_bytes = uses.scratch_bytes, .kernel = std::move(kernel)};
  if (!step.kernel) reject("the kernel of {} is empty", step.name);
  if (step.scratch_bytes > largest_block_bytes) {
    reject("{} has {} bytes of scratch, and the limit is {}", step.name, step.scratch_bytes,
           largest_block_bytes);
  }
  for (const AnyJobArray& array : uses.reads) step.reads.push_back(slice_of(array));
  for (const AnyJobArray& array : uses.writes) step.writes.push_back(slice_of(array));
  check(stream, step);
  return append(stream, std::move(step));
}

JobStep Core::copy(const Stream& stream, const AnyJobArray& to, const AnyJobArray& from) {
  const Slice target = slice_of(to);
  const Slice source = slice_of(from);
  if (target.bytes != source.bytes) {
    reject("cannot copy {} bytes of {} to {} bytes of {}", source.bytes,
           in_quotes(arrays_[source.array].name), target.bytes, in_quotes(arrays_[target.array].name));
  }
  if (target.array == source.array && target.offset < source.offset + source.bytes &&
      source.offset < target.offset + target.bytes) {
    reject("cannot copy between slices of {} that overlap", in_quotes(arrays_[source.array].name));
  }
  return add(stream, "copy", {{from}, {to}}, [to, from](JobContext& step) {
    step.stream().copy(step.reach(to, true), step.reach(from, false), to.size_bytes());
  });
}

void Core::order(JobStep first, JobStep second) {
  require_open("order steps");
  const std::size_t earlier = index_of(first);
  const std::size_t later = index_of(second);
  if (earlier >= later) {
    reject("{} cannot wait for {}: a step waits only for those that were added before it", steps_[later].name,
           steps_[earlier].name);
  }
  step_orders_[later].follows.push_back(static_cast<Moment>(earlier + 1));
}

}  // namespace plimsoll::detail::job
