"""Each framework as the player needs it: streams by their handles, blocks, captures and a release."""

import ctypes
import os
import sys
import threading
from types import SimpleNamespace

from cuda_driver import call, make_stream

RELAXED_CAPTURE = 2


class Torch:
    def __init__(self, options):
        import torch

        self.torch, self.streams = torch, {}
        if options is not None:
            import plimsoll

            plimsoll.torch.install(**options)
        torch.zeros(1, device="cuda")
        self.streams[0] = torch.cuda.default_stream()

    def make_stream(self):
        stream = self.torch.cuda.Stream()
        self.streams[stream.cuda_stream] = stream
        return stream.cuda_stream

    def use(self, stream):
        self.torch.cuda.set_stream(self.streams[stream])

    def allocate(self, size):
        tensor = self.torch.empty(size, dtype=self.torch.uint8, device="cuda")
        return tensor, tensor.data_ptr()

    def record_stream(self, tensor, stream):
        tensor.record_stream(self.streams[stream])

    def release(self):
        self.torch.cuda.empty_cache()

    def begin_capture(self, stream):
        self.graph = self.torch.cuda.CUDAGraph()
        self.graph.capture_begin()

    def end_capture_and_replay(self, stream):
        self.graph.capture_end()
        self.graph.replay()
        call("cuStreamSynchronize", stream)
        del self.graph


class DriverCaptures:
    def begin_capture(self, stream):
        call("cuStreamBeginCapture_v2", stream, RELAXED_CAPTURE)

    def end_capture_and_replay(self, stream):
        graph, executable = ctypes.c_void_p(), ctypes.c_void_p()
        call("cuStreamEndCapture", stream, ctypes.byref(graph))
        call("cuGraphInstantiateWithFlags", ctypes.byref(executable), graph, 0)
        call("cuGraphLaunch", executable, stream)
        call("cuStreamSynchronize", stream)
        call("cuGraphExecDestroy", executable)
        call("cuGraphDestroy", graph)


class Cupy(DriverCaptures):
    def __init__(self, options):
        import cupy

        self.cupy, self.streams = cupy, {0: cupy.cuda.Stream.null}
        if options is not None:
            import plimsoll

            plimsoll.cupy.install(**options)

    def make_stream(self):
        stream = self.cupy.cuda.Stream(non_blocking=True)
        self.streams[stream.ptr] = stream
        return stream.ptr

    def use(self, stream):
        self.streams[stream].use()

    def allocate(self, size):
        memory = self.cupy.cuda.alloc(size)
        return memory, memory.ptr

    def release(self):
        self.cupy.get_default_memory_pool().free_all_blocks()


class C10(DriverCaptures):
    """PyTorch's own allocator, or Plimsoll's, behind c10_calls.cpp on the stand-in for the driver."""

    def __init__(self, options):
        self.library = ctypes.CDLL(os.environ["PLIMSOLL_C10_CALLS"])
        self.library.c10_make_stream.restype = self.library.c10_allocate.restype = ctypes.c_void_p
        if options is not None:
            assert self.library.plimsoll_torch_install(options.get("overflow", False)) == 0
            assert self.library.plimsoll_torch_use_budget(options.get("budget", "100%").encode()) == 0
        self.library.c10_start()
        self.graphs = 0

    def make_stream(self):
        return self.library.c10_make_stream()

    def use(self, stream):
        self.library.c10_use(ctypes.c_void_p(stream))

    def allocate(self, size):
        library, address = self.library, self.library.c10_allocate(ctypes.c_size_t(size))

        class Tensor:
            pointer = ctypes.c_void_p(address)

            def __del__(self):
                library.c10_free(self.pointer)

        return Tensor(), address

    def record_stream(self, tensor, stream):
        self.library.c10_record_stream(tensor.pointer, ctypes.c_void_p(stream))

    def release(self):
        self.library.c10_empty_cache()

    def begin_capture(self, stream):
        self.graphs += 1
        self.library.c10_begin_pool(self.graphs)
        super().begin_capture(stream)

    def end_capture_and_replay(self, stream):
        super().end_capture_and_replay(stream)
        self.library.c10_end_pool(self.graphs)


class LikeCupy(Cupy):
    """As much of CuPy as Plimsoll's allocator calls, for the stand-in. It has no allocator of its own."""

    def __init__(self, options):
        current = threading.local()

        class Stream:
            def __init__(self, non_blocking=False, ptr=None):
                self.ptr = make_stream() if ptr is None else ptr

            def use(self):
                current.stream = self

        class MemoryPool:
            def free_all_blocks(self, stream=None):
                pass

            used_bytes = total_bytes = free_bytes = n_free_blocks = lambda self: 0

        Stream.null, pool = Stream(ptr=0), MemoryPool()
        runtime = SimpleNamespace(is_hip=False, getDevice=lambda: 0, getDeviceCount=lambda: 1)
        runtime.deviceCanAccessPeer = runtime.memGetInfo = None
        cuda = SimpleNamespace(
            runtime=runtime,
            Stream=Stream,
            MemoryPool=MemoryPool,
            Device=type("Device", (), {}),
            get_current_stream=lambda index: getattr(current, "stream", Stream.null),
            UnownedMemory=lambda ptr, size, owner, index: SimpleNamespace(ptr=ptr, owner=owner),
            MemoryPointer=lambda memory, offset: memory,
            set_allocator=lambda allocate: setattr(cuda, "alloc", allocate),
        )
        sys.modules["cupy"] = SimpleNamespace(
            __version__="14.0", cuda=cuda, get_default_memory_pool=lambda: pool
        )
        super().__init__(options)


FRAMEWORKS = {"torch": Torch, "cupy": Cupy, "c10": C10, "like_cupy": LikeCupy}
