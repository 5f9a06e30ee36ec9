#include "tracer/cuda/program.hpp"

namespace plimsoll::test {
namespace {

constexpr const char* idle_kernel = R"(.version 7.0
.target sm_52
.address_size 64
.visible .entry _Z4idlev() { ret; }
)";

void* open_library(const char* path) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) std::fprintf(stderr, "%s\n", dlerror());
  expect(library != nullptr);
  return library;
}

template <class Function>
Function* driver_symbol(const char* name) {
  return reinterpret_cast<Function*>(dlsym(open_library("libcuda.so.1"), name));
}

/// As the runtime does, it asks the resolver for itself, and uses only the answer.
template <class Search, class... Rest>
void* resolve(const char* symbol, int version, const char* name, Rest... rest) {
  void* function = nullptr;
  check(driver_symbol<Search>(symbol)("cuGetProcAddress", &function, version, 0, rest...));
  check(reinterpret_cast<Search*>(function)(name, &function, version, 0, rest...));
  return function;
}

void* function_by(std::string_view route, const char* name, const char* symbol) {
  if (route == "dlsym") return driver_symbol<void>(symbol);
  if (route == "proc_address") return resolve<decltype(cuGetProcAddress)>("cuGetProcAddress", 11080, name);
  expect(route == "proc_address_v2");
  int status = 0;
  return resolve<decltype(cuGetProcAddress_v2)>("cuGetProcAddress_v2", 12000, name, &status);
}

void fill_table(DriverTable& table, std::string_view route) {
  // The first is for the build of this program that links to the library, and so to the driver.
  if (route == "linked" || route == "plugin") {
    void* fill =
        dlsym(route == "linked" ? RTLD_DEFAULT : open_library(LINKED_TABLE_NAME), "fill_from_linker");
    expect(fill != nullptr);
    reinterpret_cast<decltype(&fill_from_linker)>(fill)(&table);
    return;
  }
#define PLIMSOLL_FIND(name, suffix) \
  table.name = reinterpret_cast<decltype(table.name)>(function_by(route, #name, #name #suffix));
  PLIMSOLL_PROGRAM_CALLS(PLIMSOLL_FIND)
#undef PLIMSOLL_FIND
}

}  // namespace

void CudaProgram::start() {
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
  check(cuModuleLoadData(&module, idle_kernel));
  check(cuModuleGetFunction(&kernel, module, "_Z4idlev"));
}

void* CudaProgram::form_of(const char* name, int version, std::uint64_t flags) {
  void* function = nullptr;
  driver_symbol<decltype(test::cuGetProcAddress_v2)>("cuGetProcAddress_v2")(name, &function, version, flags,
                                                                            nullptr);
  return function;
}

}  // namespace plimsoll::test

int main(int count, char** arguments) {
  using namespace plimsoll::test;
  expect(count >= 3);
  CudaProgram program;
  program.is_healthy = count > 3;
  fill_table(program, arguments[1]);
  const std::string_view name = arguments[2];
  if (name == "load_only") return 0;
  const CudaScenario scenario = work_scenario(name) != nullptr ? work_scenario(name) : fault_scenario(name);
  expect(scenario != nullptr);
  program.start();
  scenario(program);
}
