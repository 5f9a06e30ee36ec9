#include "library/driver/cuda/cuda_gather.hpp"

#include <algorithm>

#include "library/driver/cuda/gather_kernel.hpp"

namespace plimsoll::detail {
namespace {

constexpr unsigned block_threads = 256;
/// One access of each thread. A bus is kept busy by having all of a piece in flight at once.
constexpr std::size_t block_bytes = std::size_t{16} * block_threads;
/// Every piece of a launch gets as many blocks as the largest, and idle ones are not free.
constexpr std::size_t most_blocks_per_piece = 64;

}  // namespace

cu::Handle CudaGather::kernel() {
  const CudaApi& api = context_->api();
  const std::lock_guard lock{mutex_};
  if (std::exchange(has_tried_, true) || !api.module_load) return kernel_;
  cu::Handle module = nullptr;
  cu::Handle loaded = nullptr;
  if (context_->call(api.module_load, &module, gather_kernel::source) == cu::success &&
      context_->call(api.module_kernel, &loaded, module, gather_kernel::name) == cu::success) {
    kernel_ = loaded;
  }
  return kernel_;
}

bool CudaGather::run(NativeStream stream, std::span<const Copy> copies) {
  gather_kernel::Pieces pieces;
  // One 2-D copy takes any number of rows.
  if (std::ranges::any_of(copies, [&](const Copy& copy) { return copy.count > pieces.size(); })) return false;
  cu::Handle function = kernel();
  if (function == nullptr) return false;

  unsigned count = 0;
  std::size_t largest_bytes = 0;
  const auto launch = [&] {
    const auto blocks = static_cast<unsigned>(
        std::min(round_up(largest_bytes, block_bytes) / block_bytes, most_blocks_per_piece));
    void* parameter = pieces.data();
    context_->checked(context_->api().launch_kernel, function, blocks, count, 1U, block_threads, 1U, 1U, 0U,
                      stream, &parameter, nullptr);
    count = 0;
    largest_bytes = 0;
  };
  for (const Copy& copy : copies) {
    for (std::size_t index = 0; index < copy.count && copy.bytes != 0; ++index) {
      const Copy row = copy.rows(index, 1);
      pieces[count++] = {row.to, row.from, row.bytes};
      largest_bytes = std::max(largest_bytes, row.bytes);
      if (count == pieces.size()) launch();
    }
  }
  if (count != 0) launch();
  return true;
}

}  // namespace plimsoll::detail
