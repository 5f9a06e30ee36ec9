// Calls that only the pagers need hooks for. The driver looks at the memory behind their pointers, so they
// wait while pages move, as gating.hpp has it. Some also let others reach that memory.

#include "tracer/hooks/cuda/paging/submissions.hpp"

namespace plimsoll::tracer::cuda {
namespace {

template <class... Parameters>
struct Forwarded {
  static Status call(const Next& next, Parameters... /*arguments*/) { return next(); }
};
/// These begin with the new node, its graph and its predecessors.
template <class... Rest>
using NewNode = Forwarded<cu::Handle*, cu::Handle, const void*, Rest...>;
template <class... Rest>
using NodeChange = Forwarded<cu::Handle, const void*, Rest...>;
template <class... Rest>
using ExecutableChange = Forwarded<cu::Handle, cu::Handle, const void*, Rest...>;
/// These begin with the map, the type of an element, the rank, the address, the extents and the strides.
template <class... Rest>
using TensorMap = Forwarded<void*, int, unsigned, void*, const void*, const void*, Rest...>;

}  // namespace

PLIMSOLL_CUDA_HOOK(cuGraphAddMemcpyNode, , 10000, NewNode<std::size_t, const void*, cu::Handle>::call);
PLIMSOLL_CUDA_HOOK(cuGraphAddMemsetNode, , 10000, NewNode<std::size_t, const void*, cu::Handle>::call);
PLIMSOLL_CUDA_HOOK(cuGraphAddBatchMemOpNode, , 11070, NewNode<std::size_t, const void*>::call);
PLIMSOLL_CUDA_HOOK(cuGraphAddChildGraphNode, , 10000, NewNode<std::size_t, cu::Handle>::call);
PLIMSOLL_CUDA_HOOK(cuGraphAddNode, , 12020, NewNode<std::size_t, void*>::call);
PLIMSOLL_CUDA_HOOK(cuGraphAddNode, _v2, 12030, NewNode<const void*, std::size_t, void*>::call);
PLIMSOLL_CUDA_HOOK(cuGraphMemcpyNodeSetParams, , 10000, NodeChange<>::call);
PLIMSOLL_CUDA_HOOK(cuGraphMemsetNodeSetParams, , 10000, NodeChange<>::call);
PLIMSOLL_CUDA_HOOK(cuGraphBatchMemOpNodeSetParams, , 11070, NodeChange<>::call);
PLIMSOLL_CUDA_HOOK(cuGraphNodeSetParams, , 12020, NodeChange<>::call);
PLIMSOLL_CUDA_HOOK(cuGraphExecMemcpyNodeSetParams, , 10020, ExecutableChange<cu::Handle>::call);
PLIMSOLL_CUDA_HOOK(cuGraphExecMemsetNodeSetParams, , 10020, ExecutableChange<cu::Handle>::call);
PLIMSOLL_CUDA_HOOK(cuGraphExecBatchMemOpNodeSetParams, , 11070, ExecutableChange<>::call);
PLIMSOLL_CUDA_HOOK(cuGraphExecChildGraphNodeSetParams, , 11010, ExecutableChange<>::call);
PLIMSOLL_CUDA_HOOK(cuGraphExecNodeSetParams, , 12020, ExecutableChange<>::call);
PLIMSOLL_CUDA_STREAM_HOOK(cuGraphUpload, , _ptsz, 11010, Forwarded<cu::Handle, cu::Handle>::call);

PLIMSOLL_CUDA_HOOK(cuTexObjectCreate, , 5000, Forwarded<void*, const void*, const void*, const void*>::call);
PLIMSOLL_CUDA_HOOK(cuTexRefSetAddress, _v2, 3020,
                   Forwarded<std::size_t*, cu::Handle, cu::Pointer, std::size_t>::call);
PLIMSOLL_CUDA_HOOK(cuTexRefSetAddress2D, _v3, 4010,
                   Forwarded<cu::Handle, const void*, cu::Pointer, std::size_t>::call);
PLIMSOLL_CUDA_HOOK(cuTensorMapEncodeTiled, , 12000,
                   TensorMap<const void*, const void*, int, int, int, int>::call);
PLIMSOLL_CUDA_HOOK(
    cuTensorMapEncodeIm2col, , 12000,
    TensorMap<const void*, const void*, unsigned, unsigned, const void*, int, int, int, int>::call);
PLIMSOLL_CUDA_HOOK(cuTensorMapEncodeIm2colWide, , 12080,
                   TensorMap<int, int, unsigned, unsigned, const void*, int, int, int, int, int>::call);
PLIMSOLL_CUDA_HOOK(cuTensorMapReplaceAddress, , 12000, Forwarded<void*, void*>::call);

PLIMSOLL_CUDA_HOOK(cuMemGetHandleForAddressRange, , 11070,
                   [](const Next& next, void*, cu::Pointer address, std::size_t bytes, int, std::uint64_t) {
                     pagers::pin({address, bytes});
                     return next();
                   });
PLIMSOLL_CUDA_HOOK(cuMulticastBindAddr, , 12010,
                   [](const Next& next, std::uint64_t, std::size_t, cu::Pointer address, std::size_t bytes,
                      std::uint64_t) {
                     pagers::pin({address, bytes});
                     return next();
                   });

PLIMSOLL_CUDA_HOOK(cuGreenCtxDestroy, , 12040, [](const Next& next, cu::Handle) {
  forget_kernels_and_timings();
  return next();
});

}  // namespace plimsoll::tracer::cuda
