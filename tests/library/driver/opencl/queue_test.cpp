#include <sys/wait.h>
#include <unistd.h>

#include "library/driver/opencl/opencl_rig.hpp"
#include "library/driver/owned_stream.hpp"

namespace plimsoll::test {
namespace {

using OpenClQueues = OpenClRig;
using detail::StreamKind;

TEST_P(OpenClQueues, ADriverOpensInTheCallersContextAndKeepsIt) {
  auto their_context = make_context(device());
  auto theirs = make_queue(their_context.get(), device());
  const detail::QueueLocation home = detail::locate_queue("opencl", theirs.get());
  EXPECT_EQ(home.index, 0U);
  EXPECT_NE(home.context, "");
  EXPECT_EQ(detail::locate_queue("opencl", make_queue(their_context.get(), device()).get()).context,
            home.context);
  EXPECT_EQ(detail::locate_queue("opencl", queue()).context, "");
  EXPECT_THAT([&] { std::ignore = driver_->adopt_stream(theirs.get()); },
              throws_error(ErrorCode::invalid_argument, "another context"));

  driver_ = home.open(true);
  EXPECT_EQ(context(), their_context.get());
  theirs.reset();
  their_context.reset();
  EXPECT_EQ(read(chunk(3).address), 3);
}

TEST_P(OpenClQueues, ASubDeviceHasItsParentsName) {
  if (cl_ask<cl_uint>(clGetDeviceInfo, device(), CL_DEVICE_PARTITION_MAX_SUB_DEVICES) < 2) {
    GTEST_SKIP() << "the device cannot be divided";
  }
  const std::array<cl_device_partition_property, 4> one_unit{CL_DEVICE_PARTITION_BY_COUNTS, 1, 0, 0};
  cl_device_id part = nullptr;
  cl_check(clCreateSubDevices(device(), one_unit.data(), 1, &part, nullptr));
  const ClOwner<cl_device_id> owner{part, clReleaseDevice};
  const auto their_context = make_context(part);
  const auto theirs = make_queue(their_context.get(), part);
  const detail::QueueLocation home = detail::locate_queue("opencl", theirs.get());
  EXPECT_NE(home.context, "");
  driver_ = home.open(true);
  EXPECT_EQ(driver_->info().name, "opencl:0");
  EXPECT_NO_THROW(driver_->check_stream(theirs.get()));
  EXPECT_EQ(read(chunk(4).address), 4);
}

TEST_P(OpenClQueues, AdoptionsAreCountedAndKeepTheQueue) {
  auto theirs = make_queue(context(), device());
  EXPECT_EQ(driver_->stream_id(theirs.get()), 0U);
  void* stream = driver_->adopt_stream(theirs.get());
  const std::uint64_t id = driver_->stream_id(stream);
  EXPECT_EQ(driver_->adopt_stream(theirs.get()), stream);
  driver_->release_stream(stream);
  EXPECT_EQ(driver_->stream_id(stream), id);
  driver_->release_stream(stream);
  EXPECT_EQ(driver_->stream_id(stream), 0U);

  stream = driver_->adopt_stream(theirs.get());
  theirs.reset();
  EXPECT_GT(driver_->stream_id(stream), id);
  EXPECT_EQ(driver_->kind_of(stream), StreamKind::ordinary);
  EXPECT_EQ(driver_->kind_of(nullptr), StreamKind::shared_default);
  const Range range = chunk(0);
  driver_->enqueue(stream, linger);
  driver_->fill(stream, range, 5);
  driver_->release_stream(stream);
  driver_->synchronize_device();
  EXPECT_EQ(read(range.address), 5);
}

TEST_P(OpenClQueues, AnOutOfOrderQueueKeepsStreamOrder) {
  const auto allowed =
      cl_ask<cl_command_queue_properties>(clGetDeviceInfo, device(), CL_DEVICE_QUEUE_PROPERTIES);
  if ((allowed & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) == 0) GTEST_SKIP() << "its queues are all in order";
  const auto theirs = make_queue(context(), device(), CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  void* stream = driver_->adopt_stream(theirs.get());
  EXPECT_EQ(driver_->kind_of(stream), StreamKind::unordered);
  const auto increment = make_increment();
  const Range first{chunk(1).address, 64};
  const Range second{chunk(0).address, 64};
  const auto gate = make_event(context());
  const auto fence = driver_->make_fence();
  std::atomic<bool> has_run{false};

  launch(theirs.get(), increment.get(), first, gate.get());
  driver_->copy(stream, {second.address, first.address, first.bytes});
  launch(theirs.get(), increment.get(), second);
  driver_->enqueue(stream, [&] { has_run = true; });
  fence->record(stream);
  linger();
  EXPECT_FALSE(fence->is_done() || has_run);
  cl_check(clSetUserEventStatus(gate.get(), CL_COMPLETE));
  fence->wait();
  EXPECT_TRUE(has_run);
  EXPECT_THAT(read(second), testing::Each(3));
  driver_->release_stream(stream);
}

TEST_P(OpenClQueues, TheCallersEventIsAFence) {
  const auto event = make_event(context());
  const auto wrapped = driver_->wrap_event(event.get());
  EXPECT_EQ(cl_ask<cl_uint>(clGetEventInfo, event.get(), CL_EVENT_REFERENCE_COUNT), 2U);
  const auto behind = driver_->make_fence();
  driver_->order_after(queue(), wrapped);
  behind->record(queue());
  linger();
  EXPECT_FALSE(wrapped->is_done() || behind->is_done());
  cl_check(clSetUserEventStatus(event.get(), CL_COMPLETE));
  behind->wait();
  EXPECT_TRUE(wrapped->is_done());

  const auto stranger = make_event(make_context(device()).get());
  EXPECT_THAT([&] { std::ignore = driver_->wrap_event(stranger.get()); },
              throws_error(ErrorCode::invalid_argument, "another context"));
  cl_check(clSetUserEventStatus(stranger.get(), CL_COMPLETE));
}

TEST_P(OpenClQueues, TheCallersEventHappensThoughItsQueueWasNotFlushed) {
  const auto theirs = make_queue(context(), device());
  cl_event event = nullptr;
  cl_check(clEnqueueMarkerWithWaitList(theirs.get(), 0, nullptr, &event));
  const ClOwner<cl_event> owner{event, clReleaseEvent};
  const auto wrapped = driver_->wrap_event(event);
  for (int look = 0; look < 200 && !wrapped->is_done(); ++look) linger();
  EXPECT_TRUE(wrapped->is_done());
}

TEST_P(OpenClQueues, AFailedEventIsOverAndHarmsNoStream) {
  const auto event = make_event(context());
  const auto wrapped = driver_->wrap_event(event.get());
  cl_check(clSetUserEventStatus(event.get(), CL_OUT_OF_RESOURCES));
  EXPECT_TRUE(wrapped->is_done());
  EXPECT_NO_THROW(wrapped->wait());
  driver_->order_after(queue(), wrapped);
  EXPECT_EQ(read(chunk(6).address), 6);
}

TEST_P(OpenClQueues, AStreamWaitsForTheOldPointOfAnotherContextOrVendor) {
  const auto their_context = make_context(device());
  std::vector others{
      detail::locate_queue("opencl", make_queue(their_context.get(), device()).get()).open(true)};
  for (const DeviceInfo& info : detail::list_devices().devices) {
    if (info.name == "opencl:1") others.push_back(detail::open_driver(info.name, true));
  }
  for (const auto& other : others) {
    const detail::OwnedStream held{*other};
    const auto theirs = other->make_fence();
    const auto ours = driver_->make_fence();
    {
      std::promise<void> gate;
      other->enqueue(held.get(), [opened = gate.get_future().share()] { opened.wait(); });
      theirs->record(held.get());
      driver_->order_after(queue(), theirs);
      theirs->record(other->default_stream());
      ours->record(queue());
      linger();
      EXPECT_FALSE(ours->is_done()) << other->info().product;
    }
    ours->wait();
  }
}

TEST_P(OpenClQueues, AForkedChildListsDevicesButCannotUseThem) {
  const auto is_refused = [](const std::function<void()>& step) {
    return testing::Value(step, throws_error(ErrorCode::forked, "OpenCL"));
  };
  const pid_t child = fork();
  if (child == 0) {
    const bool holds = driver_->is_gone() && detail::resolve_device("opencl:0") == "opencl:0" &&
                       is_refused([] { detail::open_driver("opencl:0", true); }) &&
                       is_refused([&] { std::ignore = driver_->create_stream(); });
    _exit(holds ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

PLIMSOLL_RUN_ON(OpenClQueues, opencl_rigs);

}  // namespace
}  // namespace plimsoll::test
