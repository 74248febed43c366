"""Have glibc's allocator keep the memory that is freed.

By default it returns each large block to the kernel. The next feature map or image then faults its pages in
anew, which can take longer than computing it.
"""

import ctypes
import platform

__all__ = ["keep_freed_memory"]

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From <malloc.h>.
# Keeping larger blocks too is a little faster, but the holes that they leave add a sixth to the peak memory.
_LARGEST_KEPT = 32 << 20


def keep_freed_memory() -> bool:
    """False where the C library is not glibc."""
    if platform.libc_ver()[0] != "glibc":
        return False
    mallopt = ctypes.CDLL(None).mallopt
    return bool(mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT) and mallopt(_M_TRIM_THRESHOLD, -1))
