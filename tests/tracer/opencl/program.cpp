// Usage: run_opencl_program SCENE [out_of_order | SCRIPT]
// An OpenCL program for `plimsoll run`, on the first device of the first platform.

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <unistd.h>

#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <dlfcn.h>

#include <array>
#include <atomic>
#include <chrono>
#include <memory>
#include <thread>

#include "../queues/scenes.hpp"

namespace {

using scenes::mib;

constexpr cl_mem_flags read_write = CL_MEM_READ_WRITE;

void check(cl_int status) {
  if (status != CL_SUCCESS) throw std::runtime_error{"OpenCL's error " + std::to_string(status)};
}

template <class Function, class... Args>
auto make(Function function, Args... args) {
  cl_int status = CL_SUCCESS;
  auto* made = function(args..., &status);
  check(status);
  return made;
}

template <class Handle>
using Owner = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int (*)(Handle)>;

cl_platform_id first_platform() {
  cl_platform_id platform = nullptr;
  check(clGetPlatformIDs(1, &platform, nullptr));
  return platform;
}

cl_device_id first_device(cl_platform_id platform) {
  cl_device_id device = nullptr;
  check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr));
  return device;
}

cl_mem mem(void* block) { return static_cast<cl_mem>(block); }

struct OpenCl final : scenes::Backend {
  explicit OpenCl(cl_command_queue_properties properties, cl_platform_id chosen = first_platform())
      : platform{chosen},
        queue{make(clCreateCommandQueue, context.get(), device, properties), clReleaseCommandQueue} {}

  void* allocate(std::size_t bytes) override {
    cl_int status = CL_SUCCESS;
    cl_mem buffer = clCreateBuffer(context.get(), CL_MEM_READ_WRITE, bytes, nullptr, &status);
    // No device here has a tebibyte, and a driver says so with another error.
    if (status != (bytes < mib * mib ? CL_MEM_OBJECT_ALLOCATION_FAILURE : CL_INVALID_BUFFER_SIZE))
      check(status);
    return buffer;
  }
  void release(void* block) override { check(clReleaseMemObject(mem(block))); }
  void upload(void* block, std::size_t offset, const void* host, std::size_t bytes) override {
    check(clEnqueueWriteBuffer(queue.get(), mem(block), CL_FALSE, offset, bytes, host, 0, nullptr, nullptr));
  }
  void download(void* host, void* block, std::size_t bytes) override {
    check(clEnqueueReadBuffer(queue.get(), mem(block), CL_TRUE, 0, bytes, host, 0, nullptr, nullptr));
  }
  void copy(void* to, void* from, std::size_t bytes) override {
    check(clEnqueueCopyBuffer(queue.get(), mem(from), mem(to), 0, 0, bytes, 0, nullptr, nullptr));
  }
  void advance(void* block, int delay) override { launch(block, delay, nullptr); }
  void wait() override { check(clFinish(queue.get())); }
  void close_gate() override {
    gate = make(clCreateUserEvent, context.get());
    check(clEnqueueBarrierWithWaitList(queue.get(), 1, &gate, nullptr));
  }
  void open_gate() override {
    check(clSetUserEventStatus(gate, CL_COMPLETE));
    check(clReleaseEvent(gate));
  }
  std::size_t total_bytes() override { return ask(CL_DEVICE_GLOBAL_MEM_SIZE); }
  std::size_t largest_bytes() override { return ask(CL_DEVICE_MAX_MEM_ALLOC_SIZE); }

  void launch(void* block, int delay, cl_event* event) {
    if (!kernel) {
      const char* source = R"(kernel void advance(global volatile int* data, int delay) {
                                for (int step = 0; step < delay; ++step) data[1] = data[1] * 3 + 1;
                                data[0] += 1;
                              })";
      const Owner<cl_program> program{make(clCreateProgramWithSource, context.get(), 1U, &source, nullptr),
                                      clReleaseProgram};
      check(clBuildProgram(program.get(), 0, nullptr, "", nullptr, nullptr));
      kernel.reset(make(clCreateKernel, program.get(), "advance"));
    }
    const std::size_t one = 1;
    check(clSetKernelArg(kernel.get(), 0, sizeof block, static_cast<const void*>(&block)));
    check(clSetKernelArg(kernel.get(), 1, sizeof delay, &delay));
    check(clEnqueueNDRangeKernel(queue.get(), kernel.get(), 1, nullptr, &one, &one, 0, nullptr, event));
  }

  [[nodiscard]] std::size_t ask(cl_device_info what) const {
    cl_ulong value = 0;
    check(clGetDeviceInfo(device, what, sizeof value, &value, nullptr));
    return value;
  }

  cl_platform_id platform;
  cl_device_id device = first_device(platform);
  Owner<cl_context> context{make(clCreateContext, nullptr, 1U, &device, nullptr, nullptr), clReleaseContext};
  Owner<cl_command_queue> queue;
  Owner<cl_kernel> kernel{nullptr, clReleaseKernel};
  cl_event gate = nullptr;
};

void release_buffers_in_use(OpenCl& cl, bool is_gated) {
  if (is_gated) cl.close_gate();
  for (int round = 0; round < 64; ++round) {
    void* block = cl.allocate(mib);
    if (block == nullptr) throw std::runtime_error{"refused"};
    cl.advance(block, is_gated ? 0 : 1'000'000);
    cl.release(block);
  }
  if (is_gated) cl.open_gate();
  cl.wait();
}

void event_each_round(OpenCl& cl, bool is_released, bool waits) {
  void* block = cl.zeroed(mib);
  if (!waits) cl.close_gate();
  for (int round = 0; round < 1000; ++round) {
    cl_event event = nullptr;
    cl.launch(block, 0, &event);
    if (waits) check(clWaitForEvents(1, &event));
    if (is_released) check(clReleaseEvent(event));
  }
  if (!waits) cl.open_gate();
  cl.finish_with(block);
}

void use_parts_and_images(OpenCl& cl) {
  cl_command_queue queue = cl.queue.get();
  std::vector<char> host(mib);
  cl_mem whole = mem(cl.allocate(4 * mib));
  const cl_buffer_region region{mib, mib};
  cl_mem part = make(clCreateSubBuffer, whole, read_write, cl_uint{CL_BUFFER_CREATE_TYPE_REGION}, &region);
  check(clRetainMemObject(part));
  cl.release(whole);
  cl.release(part);
  cl.upload(part, 4096, host.data(), 1000);
  for (const cl_map_flags flags : std::array<cl_map_flags, 2>{CL_MAP_READ, CL_MAP_WRITE_INVALIDATE_REGION}) {
    const std::size_t bytes = flags == CL_MAP_READ ? 2000 : 3000;
    void* mapped =
        make(clEnqueueMapBuffer, queue, part, cl_bool{CL_TRUE}, flags, 0U, bytes, 0U, nullptr, nullptr);
    check(clEnqueueUnmapMemObject(queue, part, mapped, 0, nullptr, nullptr));
  }

  const cl_image_format format{CL_RGBA, CL_UNSIGNED_INT8};
  cl_image_desc description{};
  description.image_type = CL_MEM_OBJECT_IMAGE2D;
  description.image_width = description.image_height = 256;
  cl_mem image = make(clCreateImage, cl.context.get(), read_write, &format, &description, nullptr);
  const std::array<std::size_t, 3> origin{};
  const std::array<std::size_t, 3> extent{100, 10, 1};
  check(clEnqueueWriteImage(queue, image, CL_TRUE, origin.data(), extent.data(), 0, 0, host.data(), 0,
                            nullptr, nullptr));
  cl.release(
      make(clCreateBuffer, cl.context.get(), cl_mem_flags{CL_MEM_USE_HOST_PTR}, host.size(), host.data()));
  cl.wait();
  // PoCL lets go of a command's memory a moment after the command has finished.
  for (cl_mem last : {image, part}) {
    cl_uint references = 0;
    for (int tries = 0; tries < 1000 && references != 1; ++tries) {
      usleep(1000);
      check(clGetMemObjectInfo(last, CL_MEM_REFERENCE_COUNT, sizeof references, &references, nullptr));
    }
    cl.release(last);
  }
}

void use_svm(OpenCl& cl) {
  std::vector<char> host(mib);
  std::array<void*, 2> blocks{};
  for (void*& block : blocks) block = clSVMAlloc(cl.context.get(), CL_MEM_READ_WRITE, 4 * mib, 0);
  std::printf("%s\n", blocks[1] == nullptr ? "refused" : "granted");
  for (void* block : blocks) {
    if (block != nullptr)
      check(clEnqueueSVMMemcpy(cl.queue.get(), CL_TRUE, block, host.data(), mib, 0, nullptr, nullptr));
  }
  if (blocks[1] != nullptr) clSVMFree(cl.context.get(), blocks[1]);
  check(clEnqueueSVMFree(cl.queue.get(), 1, blocks.data(), nullptr, nullptr, 0, nullptr, nullptr));
  cl.wait();
}

void use_usm(OpenCl& cl) {
  const auto find = [&]<class Function>(Function* /*type*/, const char* name) {
    return reinterpret_cast<Function*>(clGetExtensionFunctionAddressForPlatform(cl.platform, name));
  };
  auto* const allocate = find(clDeviceMemAllocINTEL_fn{}, "clDeviceMemAllocINTEL");
  auto* const copy = find(clEnqueueMemcpyINTEL_fn{}, "clEnqueueMemcpyINTEL");
  auto* const free = find(clMemBlockingFreeINTEL_fn{}, "clMemBlockingFreeINTEL");
  std::vector<char> host(mib);
  cl_int status = CL_SUCCESS;
  std::array<void*, 2> blocks{};
  for (void*& block : blocks) block = allocate(cl.context.get(), cl.device, nullptr, 4 * mib, 0, &status);
  if (status != CL_MEM_OBJECT_ALLOCATION_FAILURE) check(status);
  std::printf("%s\n", status != CL_SUCCESS ? "refused" : "granted");
  for (void* block : blocks) {
    if (block == nullptr) continue;
    check(copy(cl.queue.get(), CL_TRUE, block, host.data(), mib, 0, nullptr, nullptr));
    check(free(cl.context.get(), block));
  }
}

/// The old block's command is the last of many, which take well over a second together.
void replace_behind_a_long_queue(OpenCl& cl) {
  std::array<cl_event, 15> gates{};
  void* old = cl.zeroed(4 * mib);
  for (cl_event& gate : gates) {
    gate = make(clCreateUserEvent, cl.context.get());
    check(clEnqueueMarkerWithWaitList(cl.queue.get(), 1, &gate, nullptr));
  }
  const int zero = 0;
  check(clEnqueueFillBuffer(cl.queue.get(), mem(old), &zero, sizeof zero, 0, mib, 0, nullptr, nullptr));
  cl.release(old);
  const std::jthread opener{[&] {
    for (cl_event gate : gates) {
      std::this_thread::sleep_for(std::chrono::milliseconds{100});
      clSetUserEventStatus(gate, CL_COMPLETE);
      clReleaseEvent(gate);
    }
  }};
  void* block = cl.allocate(4 * mib);
  std::printf("%s\n", block == nullptr ? "refused" : "granted");
  cl.wait();
  if (block != nullptr) cl.release(block);
}

/// Every other block is freed while it is mapped for writing, and the next is likely to get its address.
void free_while_mapped(OpenCl& cl) {
  for (int round = 0; round < 20; ++round) {
    const bool is_left = round % 2 == 0;
    void* block = clSVMAlloc(cl.context.get(), CL_MEM_READ_WRITE, mib, 0);
    check(clEnqueueSVMMap(cl.queue.get(), CL_TRUE, is_left ? CL_MAP_WRITE : CL_MAP_READ, block, mib, 0,
                          nullptr, nullptr));
    if (!is_left) check(clEnqueueSVMUnmap(cl.queue.get(), block, 0, nullptr, nullptr));
    cl.wait();
    clSVMFree(cl.context.get(), block);
  }
}

void submit_from_a_callback(OpenCl& cl) {
  static std::atomic<bool> is_done{false};
  const auto submit = [](cl_event /*event*/, cl_int /*status*/, void* queue) {
    for (int round = 0; round < 4; ++round)
      clEnqueueMarkerWithWaitList(static_cast<cl_command_queue>(queue), 0, nullptr, nullptr);
    is_done = true;
  };
  cl.close_gate();
  cl_event event = nullptr;
  check(clEnqueueMarkerWithWaitList(cl.queue.get(), 0, nullptr, &event));
  check(clSetEventCallback(event, CL_COMPLETE, submit, cl.queue.get()));
  cl.open_gate();
  check(clFlush(cl.queue.get()));
  while (!is_done) std::this_thread::sleep_for(std::chrono::milliseconds{1});
  check(clReleaseEvent(event));
  cl.wait();
}

void fill_two_devices(OpenCl& cl) {
  std::array<cl_device_id, 2> devices{};
  check(clGetDeviceIDs(cl.platform, CL_DEVICE_TYPE_ALL, 2, devices.data(), nullptr));
  cl.context.reset(make(clCreateContext, nullptr, 2U, devices.data(), nullptr, nullptr));
  std::array<void*, 3> blocks{};
  for (void*& block : blocks) block = cl.allocate(4 * mib);
  for (void* block : blocks) {
    std::printf("%s\n", block == nullptr ? "refused" : "granted");
    if (block != nullptr) cl.release(block);
  }
}

/// The first command never finishes while the others run.
void overtake(OpenCl& cl) {
  cl_event gate = make(clCreateUserEvent, cl.context.get());
  void* held = cl.allocate(mib);
  void* block = cl.zeroed(mib);
  const int zero = 0;
  check(clEnqueueFillBuffer(cl.queue.get(), mem(held), &zero, sizeof zero, 0, mib, 1, &gate, nullptr));
  for (int round = 0; round < 100; ++round) cl.advance(block, 10'000);
  check(clSetUserEventStatus(gate, CL_COMPLETE));
  check(clReleaseEvent(gate));
  cl.wait();
  cl.release(held);
  cl.release(block);
}

/// Prints what a program can see of its events, and of its own mistakes.
void look_for_the_tracer(OpenCl& cl) {
  const auto print_references = [](cl_event event) {
    cl_uint references = 0;
    check(clGetEventInfo(event, CL_EVENT_REFERENCE_COUNT, sizeof references, &references, nullptr));
    std::printf("%u references\n", references);
  };
  void* block = cl.zeroed(mib);
  cl.close_gate();
  cl_event event = nullptr;
  cl.launch(block, 0, &event);
  print_references(event);
  cl.open_gate();
  check(clReleaseEvent(event));
  cl_int status = CL_SUCCESS;
  clCreateBuffer(cl.context.get(), CL_MEM_READ_WRITE, 0, nullptr, &status);
  std::printf("%d\n", status);
  clCreateBuffer(nullptr, CL_MEM_READ_WRITE, mib, nullptr, &status);
  std::printf("%d\n", status);
  std::printf("%d\n", clEnqueueReadBuffer(cl.queue.get(), mem(block), CL_TRUE, mib, mib, &status, 0, nullptr,
                                          nullptr));
  std::printf("%d %d\n", clFinish(nullptr), clEnqueueMarkerWithWaitList(nullptr, 0, nullptr, nullptr));
  cl.finish_with(block);
}

/// Takes 6 MiB through each API in turn.
void take_turns_with_cuda(OpenCl& cl) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  const auto cuda = [&]<class... Args>(const char* name, Args... args) {
    return reinterpret_cast<int (*)(Args...)>(dlsym(driver, name))(args...) == 0;
  };
  void* context = nullptr;
  void* block = nullptr;
  cuda("cuInit", 0U);
  cuda("cuDevicePrimaryCtxRetain", &context, 0);
  cuda("cuCtxSetCurrent", context);
  const auto tell = [](bool is_granted) { std::puts(is_granted ? "granted" : "refused"); };
  tell(cuda("cuMemAlloc_v2", &block, 6 * mib));
  tell(cl.allocate(6 * mib) != nullptr);
  cuda("cuMemFree_v2", block);
  tell(cl.allocate(6 * mib) != nullptr);
  tell(cuda("cuMemAlloc_v2", &block, 6 * mib));
}

void use_every_platform() {
  std::array<cl_platform_id, 8> platforms{};
  cl_uint count = 0;
  check(clGetPlatformIDs(platforms.size(), platforms.data(), &count));
  for (cl_uint index = 0; index < count; ++index) {
    OpenCl cl{0, platforms.at(index)};
    cl.release(cl.allocate(mib));
    std::array<char, 256> name{};
    check(clGetDeviceInfo(cl.device, CL_DEVICE_NAME, name.size(), name.data(), nullptr));
    std::printf("%s\n", name.data());
  }
}

}  // namespace

int main(int argc, char** argv) try {
  OpenCl cl{std::string_view{argv[argc - 1]} == "out_of_order"
                ? cl_command_queue_properties{CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE}
                : 0};
  return scenes::play(argc, argv, cl,
                      {{"released_buffers", [&] { release_buffers_in_use(cl, true); }},
                       {"released_slow_buffers", [&] { release_buffers_in_use(cl, false); }},
                       {"released_events", [&] { event_each_round(cl, true, false); }},
                       {"kept_events", [&] { event_each_round(cl, false, true); }},
                       {"waited_events", [&] { event_each_round(cl, true, true); }},
                       {"parts_and_images", [&] { use_parts_and_images(cl); }},
                       {"svm", [&] { use_svm(cl); }},
                       {"usm", [&] { use_usm(cl); }},
                       {"long_queue", [&] { replace_behind_a_long_queue(cl); }},
                       {"freed_while_mapped", [&] { free_while_mapped(cl); }},
                       {"callback", [&] { submit_from_a_callback(cl); }},
                       {"two_devices", [&] { fill_two_devices(cl); }},
                       {"overtake", [&] { overtake(cl); }},
                       {"look", [&] { look_for_the_tracer(cl); }},
                       {"beside_cuda", [&] { take_turns_with_cuda(cl); }},
                       {"every_platform", use_every_platform},
                       {"plimsoll", [] { scenes::use_plimsoll("opencl:0"); }}});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
