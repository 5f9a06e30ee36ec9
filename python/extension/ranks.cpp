// The collective calls, which the library has only in its C interface.

#include <plimsoll/ranks.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <memory>

#include "binding.hpp"

namespace plimsoll::python {
namespace {

/// Their count, and a function from this rank's bytes to a list of those of all.
using PythonRanks = std::pair<std::size_t, nb::callable>;

struct Transport {
  const PythonRanks& ranks;
  std::exception_ptr failure{};
};

void gather_in_python(const PythonRanks& ranks, const void* mine, std::size_t bytes, char* all) {
  const auto& [count, gather] = ranks;
  std::vector<nb::bytes> parts;
  if (!nb::try_cast(call_python(gather, nb::bytes{mine, bytes}), parts) || parts.size() != count ||
      std::ranges::any_of(parts, [&](const nb::bytes& part) { return part.size() != bytes; })) {
    throw Error{ErrorCode::invalid_argument, "the group did not return the bytes of each rank"};
  }
  for (std::size_t rank = 0; rank < count; ++rank)
    std::memcpy(all + (rank * bytes), parts[rank].data(), bytes);
}

int gather_for_c(const void* mine, std::size_t bytes, void* all, void* user_data) {
  Transport& transport = *static_cast<Transport*>(user_data);
  const WithGil acquired;
  try {
    gather_in_python(transport.ranks, mine, bytes, static_cast<char*>(all));
    return 0;
  } catch (const std::exception&) {
    transport.failure = std::current_exception();
    return 1;
  }
}

[[noreturn]] void throw_last_error(plimsoll_status status) {
  if (status == PLIMSOLL_INTERNAL_ERROR) throw std::runtime_error{plimsoll_last_error()};
  if (status != PLIMSOLL_OUT_OF_MEMORY) throw Error{static_cast<ErrorCode>(status), plimsoll_last_error()};
  plimsoll_shortage figures = PLIMSOLL_SHORTAGE_INIT;
  plimsoll_last_shortage(&figures);
  throw OutOfMemory{{figures.requested_bytes, figures.budget_bytes, figures.needed_budget_bytes},
                    plimsoll_last_error()};
}

/// `call` takes the ranks and the device of the C interface. `name` is of a device that is open.
template <class Call>
void call_on_all(const PythonRanks& ranks, const std::string& name, Call call) {
  Transport transport{ranks};
  const plimsoll_status status = without_gil([&] {
    // If this fails the device stays null, and the call tells all ranks.
    plimsoll_device* device = nullptr;
    plimsoll_device_open(name.c_str(), nullptr, &device);
    const std::unique_ptr<plimsoll_device, decltype(&plimsoll_device_close)> owner{device,
                                                                                   plimsoll_device_close};
    return call(plimsoll_ranks{sizeof(plimsoll_ranks), ranks.first, gather_for_c, &transport}, device);
  });
  if (transport.failure) std::rethrow_exception(transport.failure);
  if (status != PLIMSOLL_SUCCESS) throw_last_error(status);
}

bool ranks_would_fit(const PythonRanks& ranks, const std::string& name, std::size_t bytes,
                     std::uint8_t kind) {
  plimsoll_allocate_options options = PLIMSOLL_ALLOCATE_OPTIONS_INIT;
  options.kind = static_cast<plimsoll_kind>(kind);
  int fits = 0;
  call_on_all(ranks, name, [&](const plimsoll_ranks& all, const plimsoll_device* device) {
    return plimsoll_ranks_would_fit(&all, device, bytes, &options, &fits);
  });
  return fits != 0;
}

std::size_t ranks_split_budget(const PythonRanks& ranks, const std::string& name, const std::string& budget) {
  std::size_t share_bytes = 0;
  call_on_all(ranks, name, [&](const plimsoll_ranks& all, const plimsoll_device* device) {
    return plimsoll_ranks_split_budget(&all, device, budget.c_str(), &share_bytes);
  });
  return share_bytes;
}

}  // namespace

void bind_ranks(nb::module_& module) {
  module.def("ranks_would_fit", ranks_would_fit, "ranks"_a, "name"_a, "size_bytes"_a, "kind"_a);
  module.def("ranks_split_budget", ranks_split_budget, "ranks"_a, "name"_a, "budget"_a);
}

}  // namespace plimsoll::python
