// The kernels of cuda_kernels.hpp. All that they will touch is known at their launch, hidden or not. So a
// page that is unmapped before they have run is a violation.

#include <thread>

#include "common/cuda_kernels.hpp"
#include "stand_in/cuda/state.hpp"

namespace plimsoll::test {
namespace {

/// Where each argument lies among the packed ones.
std::vector<Range> parameters_of(const std::string& name) {
  if (name == "mix") return {{0, 4}, {8, sizeof(kernels::Target)}};
  if (name == "mix_hidden") return {{0, 4}, {8, 8}};
  if (name == "wait_for_host") return {{0, 8}};
  return {};
}

void pack_arguments(Node& node, const std::vector<Range>& parameters, void** each, void** extra) {
  require((each == nullptr) != (extra == nullptr));
  node.packed.resize(parameters.back().end());
  if (extra != nullptr) {
    require(detail::address_of(extra[0]) == cu::launch_buffer &&
            detail::address_of(extra[2]) == cu::launch_buffer_size &&
            *static_cast<const std::size_t*>(extra[3]) == node.packed.size());
    std::memcpy(node.packed.data(), extra[1], node.packed.size());
  }
  for (const Range parameter : parameters) {
    char* place = &node.packed[parameter.address];
    if (each != nullptr) std::memcpy(place, each[node.arguments.size()], parameter.bytes);
    node.arguments.push_back(place);
  }
}

template <class Value>
Value value_at(const void* place) {
  Value value{};
  std::memcpy(static_cast<void*>(&value), place, sizeof value);
  return value;
}

bool is_accessible(SimulatedGpu& gpu, Range range) {
  if (!gpu.physical(range).empty()) return true;
  gpu.violate("a kernel touched an address that is not mapped");
  return false;
}

Work mixing(SimulatedGpu& gpu, std::uint32_t value, kernels::Target target) {
  const Range range{target.address, ((target.word_count - 1) * kernels::stride_bytes) + sizeof value};
  if (!is_accessible(gpu, range)) return {};
  const auto run = [=] {
    for (Address address = range.address; address < range.end(); address += kernels::stride_bytes) {
      auto& word = *static_cast<std::uint32_t*>(detail::pointer_to(address));
      word = kernels::mixed(word, value);
    }
  };
  return {run, {{range, true}}};
}

Work work_of(SimulatedGpu& gpu, const std::string& name, const std::vector<void*>& arguments) {
  if (name == "wait_for_host") {
    return {[flag = value_at<std::uint32_t*>(arguments[0])] {
      while (std::atomic_ref{*flag} == 0) std::this_thread::sleep_for(std::chrono::microseconds{50});
    }};
  }
  const auto value = value_at<std::uint32_t>(arguments[0]);
  if (name == "mix") return mixing(gpu, value, value_at<kernels::Target>(arguments[1]));
  const Range table{value_at<Address>(arguments[1]), sizeof(kernels::Target)};
  if (!is_accessible(gpu, table)) return {};
  Work work = mixing(gpu, value, value_at<kernels::Target>(detail::pointer_to(table.address)));
  work.accesses.push_back({table, false});
  return work;
}

}  // namespace

void launch_programs_kernel(Stream& stream, cu::Handle kernel, void** each, void** extra) {
  const std::string& name = *state().kernels.at(kernel);
  const std::vector<Range> parameters = parameters_of(name);
  Node node{.type = cu::node_kernel, .kernel = kernel};
  if (parameters.empty()) {
    launch_idle_kernel(stream);
  } else {
    pack_arguments(node, parameters, each, extra);
    submit(stream, work_of(stream.context->gpu, name, node.arguments));
  }
  describe_node(stream, std::move(node));
}

cu::Result cuFuncGetParamInfo(cu::Handle kernel, std::size_t index, std::size_t* offset, std::size_t* bytes) {
  return entry([&] {
    const auto known = state().kernels.find(kernel);
    if (known == state().kernels.end()) throw Failure{invalid_handle};
    const std::vector<Range> parameters = parameters_of(*known->second);
    require(index < parameters.size());
    *offset = parameters[index].address;
    *bytes = parameters[index].bytes;
  });
}

/// The stand-in has no libraries, and so none of their kernels.
cu::Result cuKernelGetParamInfo(cu::Handle /*kernel*/, std::size_t /*index*/, std::size_t* /*offset*/,
                                std::size_t* /*bytes*/) {
  return invalid_handle;
}

}  // namespace plimsoll::test
