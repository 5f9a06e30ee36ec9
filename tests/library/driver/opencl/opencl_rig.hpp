#pragma once

#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#include <array>

#include "common/rig.hpp"
#include "library/driver/catalog.hpp"

namespace plimsoll::test {

using detail::Address;
using detail::address_of;
using detail::Driver;
using detail::Range;

template <class Handle>
using ClOwner = std::shared_ptr<std::remove_pointer_t<Handle>>;

inline void cl_check(cl_int status) {
  if (status != CL_SUCCESS) throw std::runtime_error{"OpenCL error " + std::to_string(status)};
}

template <class Handle, class Create, class... Args>
ClOwner<Handle> cl_make(cl_int (*release)(Handle), Create create, Args... args) {
  cl_int status = CL_SUCCESS;
  Handle handle = create(args..., &status);
  cl_check(status);
  return {handle, release};
}

template <class Value, class Query, class Object>
Value cl_ask(Query query, Object object, cl_uint what) {
  std::array<Value, 1> value{};
  cl_check(query(object, what, sizeof value, static_cast<void*>(&value), nullptr));
  return value[0];
}

/// Plays a program that calls OpenCL itself, beside the driver.
class OpenClRig : public Rig {
 protected:
  void TearDown() override {
    if (driver_) driver_->synchronize_device();
    for (const Address chunk : chunks_) driver_->free_chunk(chunk);
    Rig::TearDown();
  }

  cl_command_queue queue() { return static_cast<cl_command_queue>(driver_->default_stream()); }
  cl_context context() { return cl_ask<cl_context>(clGetCommandQueueInfo, queue(), CL_QUEUE_CONTEXT); }
  cl_device_id device() { return cl_ask<cl_device_id>(clGetCommandQueueInfo, queue(), CL_QUEUE_DEVICE); }

  static ClOwner<cl_context> make_context(cl_device_id device) {
    return cl_make(clReleaseContext, clCreateContext, nullptr, 1U, &device, nullptr, nullptr);
  }
  static ClOwner<cl_command_queue> make_queue(cl_context context, cl_device_id device,
                                              cl_command_queue_properties properties = 0) {
    return cl_make(clReleaseCommandQueue, clCreateCommandQueue, context, device, properties);
  }
  static ClOwner<cl_event> make_event(cl_context context) {
    return cl_make(clReleaseEvent, clCreateUserEvent, context);
  }

  /// Its only argument is a `global uchar*`, and each work item adds one to its byte.
  ClOwner<cl_kernel> make_increment() {
    const char* source = "kernel void increment(global uchar* bytes) { bytes[get_global_id(0)] += 1; }";
    const auto program =
        cl_make(clReleaseProgram, clCreateProgramWithSource, context(), 1U, &source, nullptr);
    cl_check(clBuildProgram(program.get(), 0, nullptr, "", nullptr, nullptr));
    return cl_make(clReleaseKernel, clCreateKernel, program.get(), "increment");
  }

  void launch(cl_command_queue on, cl_kernel kernel, Range range, cl_event after = nullptr) {
    const auto bound = driver_->bind_argument(kernel, 0, range.address, range.bytes);
    constexpr std::size_t group = 1;  // PoCL compiles a kernel again for each size.
    cl_check(clEnqueueNDRangeKernel(on, kernel, 1, nullptr, &range.bytes, &group, after != nullptr ? 1 : 0,
                                    after != nullptr ? &after : nullptr, nullptr));
  }

  /// Filled with `value`, and freed after the test.
  Range chunk(std::uint8_t value, detail::ChunkKind kind = {}) {
    const Range range = driver_->allocate_chunk(2_MiB, kind).range;
    chunks_.push_back(range.address);
    driver_->fill(queue(), range, value);
    driver_->synchronize(queue());
    return range;
  }

  std::vector<std::uint8_t> read(Range range) {
    std::vector<std::uint8_t> bytes(range.bytes);
    driver_->copy(queue(), {address_of(bytes.data()), range.address, range.bytes});
    driver_->synchronize(queue());
    return bytes;
  }
  int read(Address address) { return read({address, 1}).front(); }

  /// Gives work that wrongly does not wait the time to run.
  static void linger() { std::this_thread::sleep_for(std::chrono::milliseconds{20}); }

 private:
  std::vector<Address> chunks_;
};

inline const std::vector<std::string> opencl_rigs{"opencl"};

}  // namespace plimsoll::test
