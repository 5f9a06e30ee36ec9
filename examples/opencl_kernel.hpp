#pragma once

#include <memory>
#include <plimsoll/opencl.hpp>
#include <stdexcept>
#include <string>

/// An OpenCL kernel called `run`, which takes global memory and an int, built for one stream.
class OpenClKernel {
 public:
  OpenClKernel(const plimsoll::Stream& stream, const char* source) : stream_{stream} {
    cl_context context = nullptr;
    check(clGetCommandQueueInfo(plimsoll::opencl::native(stream), CL_QUEUE_CONTEXT, sizeof(cl_context),
                                static_cast<void*>(&context), nullptr),
          "clGetCommandQueueInfo");
    const std::shared_ptr<_cl_program> program{
        clCreateProgramWithSource(context, 1, &source, nullptr, nullptr), clReleaseProgram};
    check(clBuildProgram(program.get(), 0, nullptr, "", nullptr, nullptr), "clBuildProgram");
    kernel_ = {clCreateKernel(program.get(), "run", nullptr), clReleaseKernel};
  }

  void launch(std::size_t items, plimsoll::Source memory, int number) const {
    const auto argument = plimsoll::opencl::set_argument(stream_.device(), kernel_.get(), 0, memory);
    check(clSetKernelArg(kernel_.get(), 1, sizeof(number), &number), "clSetKernelArg");
    check(clEnqueueNDRangeKernel(plimsoll::opencl::native(stream_), kernel_.get(), 1, nullptr, &items,
                                 nullptr, 0, nullptr, nullptr),
          "clEnqueueNDRangeKernel");
  }

 private:
  static void check(cl_int status, const char* call) {
    if (status != CL_SUCCESS)
      throw std::runtime_error{std::string{call} + " failed with " + std::to_string(status)};
  }

  plimsoll::Stream stream_;
  std::shared_ptr<_cl_kernel> kernel_;
};
