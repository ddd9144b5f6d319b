"""Tuning of glibc's allocator. It affects the whole process, so only commands apply it."""

import ctypes
import platform

# Parameters of mallopt, from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_THRESHOLD_BYTES = 1 << 30


def configure_malloc_thresholds() -> None:
    """Make glibc reuse the memory of freed tensors.

    By default glibc maps and unmaps each large tensor, which slows training on a CPU.
    `python -m scripts.bench_tuning` measures the effect.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    # glibc 2.34 and older reject an mmap threshold above 32 MB, and return 0. Setting only the trim
    # threshold would disable the dynamic mmap threshold, which is slower than the default.
    if libc.mallopt(_M_MMAP_THRESHOLD, _THRESHOLD_BYTES):
        libc.mallopt(_M_TRIM_THRESHOLD, _THRESHOLD_BYTES)
