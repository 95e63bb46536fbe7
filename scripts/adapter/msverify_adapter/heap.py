"""Most of the time that onnxruntime takes to open a model goes to fresh pages. An idle core can fault them in."""

from __future__ import annotations

import ctypes
import mmap
import threading

MADV_POPULATE_WRITE = 23  # It changes no contents. Linux before 5.14 refuses it, which only loses the gain.
BLOCK = 2**22
MOST_BYTES = 2**27  # Less than the trim threshold that msverify sets, so the heap keeps them.


def warm_heap(wanted: int) -> None:
    """Grows malloc's heap by so many free bytes, and fills in their pages on another thread."""
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    blocks = [libc.malloc(BLOCK) for _ in range(min(wanted, MOST_BYTES) // BLOCK)]
    for block in blocks:
        libc.free(ctypes.c_void_p(block))

    def populate() -> None:
        for block in filter(None, blocks):
            libc.madvise(ctypes.c_void_p(block - block % mmap.PAGESIZE), ctypes.c_size_t(BLOCK), MADV_POPULATE_WRITE)

    if blocks:
        threading.Thread(target=populate, daemon=True).start()
