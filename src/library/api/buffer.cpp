#include <plimsoll/buffer.hpp>
#include <plimsoll/shared_range.hpp>

#include "library/api/submission.hpp"
#include "library/buffer/buffer_core.hpp"
#include "library/buffer/buffer_evictor.hpp"
#include "library/device/late_errors.hpp"
#include "library/device/transfers_in_flight.hpp"

namespace plimsoll {

void Device::set_spilling(bool is_on, const SpillOptions& options) const {
  detail::Access::core(*this).refuse_after_fork();
  detail::BufferEvictor::of(*core_).set_spilling(is_on, options);
}

namespace detail {
namespace {

/// Calls `work` with the stream and its device, or with null for the host.
template <class Work>
auto with_device_stream(const Stream* stream, Work work) {
  if (stream == nullptr) return work(nullptr);
  const DeviceStream device_stream = stream_for_submission(*stream);
  return work(&device_stream);
}

}  // namespace

RawView::~RawView() {
  if (ticket_ == 0) return;
  std::optional<DeviceStream> device_stream;
  if (stream_)
    device_stream.emplace(
        DeviceStream{Access::core(stream_), Access::ref(stream_), Access::timeline_for_uses(stream_)});
  core_->close(ticket_, device_stream ? &*device_stream : nullptr);
}

RawBuffer::RawBuffer(const void* data, Shape shape, HostData how, std::shared_ptr<void> owner,
                     const BufferOptions& options) {
  const UnwindGuard guard;
  core_ = BufferCore::create(shape, options);
  core_->start_on_host(address_of(data), how, std::move(owner));
}

RawBuffer::RawBuffer(Shape shape, const Stream& stream, const BufferOptions& options, Site site) {
  const UnwindGuard guard;
  core_ = BufferCore::create(shape, options);
  core_->start_uninitialized(stream_for_submission(stream), site);
}

RawBuffer::RawBuffer(void* pointer, Shape shape, const Stream& stream, std::function<void()> release,
                     const BufferOptions& options) {
  const UnwindGuard guard;
  core_ = BufferCore::create(shape, options);
  core_->start_on_device(stream_for_submission(stream), address_of(pointer), std::move(release));
}

RawBuffer::RawBuffer(const SharedRange& range, const BufferOptions& options)
    : core_{BufferCore::create({range.size_bytes()}, options)} {
  auto memory = SharedMemory::find(address_of(range.data()));
  if (!memory) fail(ErrorCode::invalid_argument, "the SharedRange handle is empty");
  core_->start_in(std::move(memory));
}

BufferCore& RawBuffer::core() const {
  if (core_) return *core_;
  const UnwindGuard guard;
  fail(ErrorCode::invalid_argument, "the Buffer holds nothing: it was never assigned, or was moved from");
}

std::size_t RawBuffer::size() const noexcept { return core_ ? core_->count() : 0; }

std::uint64_t RawBuffer::version() const { return core().version(); }

RawView RawBuffer::open(const Stream* stream, Intent intent, Part part, Site site) const {
  const UnwindGuard guard;
  const auto [ticket, block] = with_device_stream(stream, [&](const DeviceStream* device_stream) {
    return core().open(device_stream, intent, part, site);
  });
  RawView view;
  view.core_ = core_;
  if (stream != nullptr) view.stream_ = *stream;
  view.ticket_ = ticket;
  view.block_ = block;
  if (stream == nullptr && intent != Intent::write) raise_late_error();
  return view;
}

void RawBuffer::prefetch(const Stream* stream, Part part, Site site) const {
  const UnwindGuard guard;
  with_device_stream(stream,
                     [&](const DeviceStream* device_stream) { core().prefetch(device_stream, part, site); });
}

void RawBuffer::copy_from(Source from, const Stream& stream, Part part, Site site) const {
  const UnwindGuard guard;
  const DeviceStream device_stream = stream_for_submission(stream);
  if (const std::uint64_t ticket = core().open(&device_stream, Intent::write, part, site, &from).ticket)
    core_->close(ticket, &device_stream);
}

void RawBuffer::evict(const Device& device) const {
  const UnwindGuard guard;
  core().evict(Access::core(device));
}
void RawBuffer::settle() const {
  const UnwindGuard guard;
  core().settle();
  raise_late_error();
}
void RawBuffer::set_pinned(bool is_pinned) const { core().set_pinned(is_pinned); }
void RawBuffer::set_priority(int priority) const { core().set_priority(priority); }
BufferStatistics RawBuffer::statistics() const { return core().statistics(); }

}  // namespace detail
}  // namespace plimsoll
