"""Exit, fork, threads and other users of the library."""

import concurrent.futures
import random

import numpy as np
import pytest

import plimsoll as pl


def test_threads_under_pressure_keep_their_data(host):
    host.set_pressure_callback(lambda shortage: False)

    def work(seed):
        chance, stream, granted = random.Random(seed), host.make_stream(), 0
        for step in range(60):
            values = np.full(chance.randint(1, 3 << 20), (seed + step) % 256, np.uint8)
            try:
                array = pl.Array.copy_of(pl.Array.copy_of(values, stream), host.default_stream())
            except pl.OutOfMemory:
                continue
            granted += 1
            assert np.array_equal(np.from_dlpack(array), values)
        return granted

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(work, range(4))) > 60


@pytest.mark.parametrize("attempt", range(4))
def test_the_interpreter_exits_while_all_is_in_use(python, attempt):
    python("""
        import threading, time
        device = pl.Device.open("host", budget="32MiB")
        device.set_pressure_callback(lambda shortage: time.sleep(0.001))
        stream = device.make_stream()
        array = pl.Array(1 << 20, "uint8", stream)
        buffer = pl.Buffer.copy_of(bytes(1 << 20))
        kept = pl.from_dlpack(array), array.__dlpack__(), buffer.read(stream)
        plan = [pl.PlanBuffer((n, n + n * 37 % 90 + 1), n * n % 997 + 1, 24) for n in range(400)]

        def refused():
            try:
                device.allocate("31.5MiB", stream)
            except pl.OutOfMemory:
                pass

        class Handle:
            ptr = 0

            def __del__(self):
                time.sleep(0.001)

        def repeat(step):
            while True:
                step()

        for step in (
            refused,
            lambda: device.wrap_stream(Handle()),
            device.statistics,
            lambda: pl.from_dlpack(pl.Array.copy_of(array, device.make_stream())),
            lambda: buffer.read_host().close(),
            lambda: pl.make_plan(plan, time_limit=0.1, thread_count=1),
        ):
            threading.Thread(target=repeat, args=(step,), daemon=True).start()

        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)

        # The threads ask for the GIL while this is destroyed, when Python ends those that do.
        import sys
        sys.slow = Slow()
        time.sleep(0.15)
    """)


def test_a_forked_child_is_told_and_can_start_afresh(python):
    python("""
        import os, sys
        device = pl.Device.open("host", budget="8MiB")
        stream = device.make_stream()
        array = pl.Array.copy_of(b"parent", stream)
        array.declare_use(device.make_stream())
        buffer = pl.Buffer.copy_of(b"data")
        view = buffer.read(stream)
        pointer = device.allocate(1, stream)
        if (child := os.fork()) == 0:
            for call in (device.statistics, stream.synchronize, array.__dlpack__, buffer.read_host,
                         lambda: array.__array_interface__, lambda: array.copy_to(bytearray(6))):
                try:
                    call()
                    sys.exit(f"{call} worked")
                except pl.Error as error:
                    assert error.code == pl.ErrorCode.FORKED
            device.deallocate(pointer, stream)
            del array, view
            fresh = pl.Device.open("host", budget="4MiB")
            assert fresh != device
            assert pl.Array.copy_of(b"child", fresh.make_stream()).copy_to(bytearray(5)) == b"child"
            sys.exit(0)
        assert os.waitpid(child, 0)[1] == 0
        assert array.copy_to(bytearray(6)) == b"parent" and device.statistics().live_blocks == 3
    """)


def test_a_forked_child_has_its_own_copy_of_what_numpy_has_seen(python):
    python("""
        import os
        import numpy as np
        stream = pl.Device.open("host").make_stream()
        buffer = pl.Buffer.uninitialized(5, "int32", stream)
        seen = [np.asarray(pl.Array(5, "int32", stream, kind=kind)) for kind in ("device", "pinned")]
        seen.append(np.asarray(buffer.write_host()))
        for array in seen:
            array[:] = 7
        if (child := os.fork()) == 0:
            total = sum(array.sum() for array in seen)
            for array in seen:
                array[:] = 0
            os._exit(int(total))
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 105
        assert all(array.sum() == 35 for array in seen)
    """)


def test_a_c_library_in_the_process_shares_the_budget(python):
    python("""
        import ctypes
        device = pl.Device.open("host", budget="8MiB")
        library = ctypes.CDLL(pl.library_dir() / "libplimsoll.so.0")
        pointer = device.allocate("6MiB", device.default_stream())
        assert library.plimsoll_free(ctypes.c_void_p(pointer)) == 0
        assert device.statistics().live_bytes == 0
        assert (pl.include_dir() / "plimsoll" / "plimsoll.h").is_file()
    """)
