// A plain OpenCL program with two common faults, for `plimsoll run` to find. With the argument "mended" it
// has neither, and prints the same result.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <cstdio>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

constexpr std::size_t cell_count = 1 << 18;
constexpr std::size_t field_bytes = cell_count * sizeof(float);
constexpr const char* source = R"(
kernel void diffuse(global const float* from, global float* to) {
  const int cell = get_global_id(0), last = get_global_size(0) - 1;
  to[cell] = 0.5f * from[cell] + 0.25f * (from[max(cell - 1, 0)] + from[min(cell + 1, last)]);
})";

void check(cl_int status) {
  if (status != CL_SUCCESS) throw std::runtime_error{"OpenCL failed with " + std::to_string(status)};
}

using Field = std::unique_ptr<_cl_mem, decltype(&clReleaseMemObject)>;

Field own(cl_mem buffer) {
  if (buffer == nullptr) throw std::runtime_error{"the device has no room for a buffer"};
  return {buffer, clReleaseMemObject};
}

class Heat {
 public:
  explicit Heat(bool is_mended) : is_mended_{is_mended} {
    cl_platform_id platform = nullptr;
    cl_device_id device = nullptr;
    check(clGetPlatformIDs(1, &platform, nullptr));
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr));
    context_ = {clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr), clReleaseContext};
    queue_ = {clCreateCommandQueue(context_.get(), device, 0, nullptr), clReleaseCommandQueue};
    const char* text = source;
    const std::shared_ptr<_cl_program> program{
        clCreateProgramWithSource(context_.get(), 1, &text, nullptr, nullptr), clReleaseProgram};
    check(clBuildProgram(program.get(), 0, nullptr, "", nullptr, nullptr));
    kernel_ = {clCreateKernel(program.get(), "diffuse", nullptr), clReleaseKernel};
    field_ = own(clCreateBuffer(context_.get(), CL_MEM_READ_WRITE, field_bytes, nullptr, nullptr));
    spare_ = own(clCreateBuffer(context_.get(), CL_MEM_READ_WRITE, field_bytes, nullptr, nullptr));
    values_[cell_count / 2] = 1000;
    check(clEnqueueWriteBuffer(queue_.get(), field_.get(), CL_TRUE, 0, field_bytes, values_.data(), 0,
                               nullptr, nullptr));
  }

  void advance() {
    // Churn: a new buffer for each step. The driver keeps the old one until the queue has got to it.
    if (!is_mended_)
      spare_ = own(clCreateBuffer(context_.get(), CL_MEM_READ_WRITE, field_bytes, nullptr, nullptr));
    diffuse(field_.get(), spare_.get());
    std::swap(field_, spare_);
  }

  float save_frame() {
    Field frame = own(clCreateBuffer(context_.get(), CL_MEM_READ_WRITE, 4 * field_bytes, nullptr, nullptr));
    diffuse(field_.get(), frame.get());
    check(clEnqueueReadBuffer(queue_.get(), frame.get(), CL_TRUE, 0, field_bytes, values_.data(), 0, nullptr,
                              nullptr));
    // A leak: nobody releases the frame.
    if (!is_mended_) static_cast<void>(frame.release());
    return values_[cell_count / 2];
  }

 private:
  void diffuse(cl_mem from, cl_mem to) {
    check(clSetKernelArg(kernel_.get(), 0, sizeof(cl_mem), static_cast<void*>(&from)));
    check(clSetKernelArg(kernel_.get(), 1, sizeof(cl_mem), static_cast<void*>(&to)));
    check(clEnqueueNDRangeKernel(queue_.get(), kernel_.get(), 1, nullptr, &cell_count, nullptr, 0, nullptr,
                                 nullptr));
  }

  bool is_mended_;
  std::shared_ptr<_cl_context> context_;
  std::shared_ptr<_cl_command_queue> queue_;
  std::shared_ptr<_cl_kernel> kernel_;
  Field field_{nullptr, clReleaseMemObject};
  Field spare_{nullptr, clReleaseMemObject};
  std::vector<float> values_ = std::vector<float>(cell_count);
};

int main(int argc, char** argv) try {
  Heat heat{argc > 1 && std::string{argv[1]} == "mended"};
  float middle = 0;
  for (int frame = 0; frame < 20; ++frame) {
    for (int step = 0; step < 100; ++step) heat.advance();
    middle = heat.save_frame();
  }
  std::printf("the middle has cooled to %.3f\n", static_cast<double>(middle));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
