"""Takes the page faults of a growing heap on another core. They are half of the time onnxruntime takes to open a model.

It relies on the settings of glibc that libverify/runners/onnxruntime.cpp gives, which keep freed blocks in the heap.
With another allocator, or before Linux 5.14, it gains nothing. It never changes a byte.
"""

from __future__ import annotations

import _thread  # Nothing else here loads threading.
import ctypes
import mmap

BLOCK_BYTES = 16 << 20
MOST_BLOCKS = 8
MADV_POPULATE_WRITE = 23


def fault_in_ahead(size: int) -> None:
    """Returns at once. The next `size` bytes that this thread allocates are then likely to be resident."""
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_size_t
    blocks = [libc.malloc(BLOCK_BYTES) for _ in range(min(size // BLOCK_BYTES, MOST_BLOCKS))]
    for block in blocks:
        libc.free(ctypes.c_void_p(block))

    def populate() -> None:
        for block in blocks:
            libc.madvise(ctypes.c_void_p(block - block % mmap.PAGESIZE), BLOCK_BYTES, MADV_POPULATE_WRITE)

    if blocks:
        _thread.start_new_thread(populate, ())
