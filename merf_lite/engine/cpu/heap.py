"""Has glibc keep freed memory for the next step. Getting it from the system afresh takes a tenth of a CPU's step."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    # The call above stops glibc from raising this by itself, so it goes to the highest that glibc would reach.
    mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
