"""What result rows say about the machine. Also loads in AMLB's interpreter."""

import platform
import re
from pathlib import Path


def processor_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    return model[1] if model else platform.processor() or platform.machine()
