"""The peak memory of this process. Also loads in AMLB's interpreter."""

import ctypes
import math
import re
from pathlib import Path


def take_peak_mb() -> float:
    """Return the peak since the last call, and hand freed memory back to the system.

    Only Linux can start a peak anew. Elsewhere the answer is NaN.
    """
    try:
        kilobytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
        ctypes.CDLL(None).malloc_trim(0)  # or a long table's pages would count for the next table
        Path("/proc/self/clear_refs").write_text("5")
    except (OSError, IndexError, AttributeError):
        return math.nan
    return int(kilobytes) / 1024
