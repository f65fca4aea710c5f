"""A worker's entry point. Its argument is the descriptor of its connection to the host."""

import faulthandler
import os
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path


def end_with_host(connection: Connection) -> None:
    """Kill this process group once the host's end of stdin closes, even by SIGKILL.

    A process keeps watch, since a model stuck in native code could starve a thread.
    """
    if os.fork() == 0:
        connection.close()
        os.read(0, 1)
        os.killpg(0, signal.SIGKILL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a prompt must fail, not wait


if __name__ == "__main__":
    host = Connection(int(sys.argv[1]))
    end_with_host(host)
    faulthandler.enable()
    with suppress(OSError):  # when memory runs out, Linux should pick a worker, not its host
        Path("/proc/self/oom_score_adj").write_text("1000")

    from tabpfn_ext.harness.workers.service import serve

    serve(host)
