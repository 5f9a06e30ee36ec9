import ctypes


class Legacy:
    """A producer from before DLPack 1.0."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


def contents_of(versioned_capsule):
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return get(("PyCapsule_GetPointer", ctypes.pythonapi))(versioned_capsule, b"dltensor_versioned")


def flags_of(versioned_capsule):
    return ctypes.c_uint64.from_address(contents_of(versioned_capsule) + 24).value
