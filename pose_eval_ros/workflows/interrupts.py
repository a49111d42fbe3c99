"""Makes Ctrl-C end the process at once while numba compiles a kernel.

Python raises KeyboardInterrupt only in the main thread, and only between two of its own steps. LLVM works for seconds
in one step, and a thread pool waits for the thread that compiles. So a second thread watches for the signal.
"""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from select import select

from pose_eval_ros.io.outputs.guard import release_all

INTERRUPTED_STATUS = 130  # As a shell reports Ctrl-C.
POLL_S = 0.05


@contextmanager
def exit_if_interrupted_while_compiling() -> Iterator[None]:
    """Within it, a signal that raises KeyboardInterrupt ends the process if a kernel is compiling, then or later.

    The outputs that are claimed under the enclosing `guard_files` are released first. Nothing else is cleaned up.
    """
    if threading.current_thread() is not threading.main_thread():  # Signals are the main thread's business.
        yield
        return
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    earlier = signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)
    threading.Thread(target=copy_context().run, args=[_watch, read_end], daemon=True).start()
    # LLVM calls back into Python, where KeyboardInterrupt is only printed, with a traceback.
    print_unraisable = sys.unraisablehook
    sys.unraisablehook = lambda error: None if error.exc_type is KeyboardInterrupt else print_unraisable(error)
    try:
        yield
    finally:
        sys.unraisablehook = print_unraisable
        signal.set_wakeup_fd(earlier)
        os.close(write_end)


def _watch(read_end: int) -> None:
    """Reads the numbers of the signals that arrive, until the pipe is closed."""
    is_interrupted = False
    while True:
        if select([read_end], [], [], POLL_S if is_interrupted else None)[0]:
            if not (number := os.read(read_end, 1)):
                os.close(read_end)
                return
            is_interrupted |= signal.getsignal(number[0]) is signal.default_int_handler
        if is_interrupted and _is_compiling():
            release_all()
            os._exit(INTERRUPTED_STATUS)


def _is_compiling() -> bool:
    frames = (frame for top in sys._current_frames().values() for frame, _ in traceback.walk_stack(top))
    return any(frame.f_globals.get("__name__") == "pose_eval_ros.compiled" for frame in frames)


def die_on_interrupt() -> None:
    """For a worker process: Ctrl-C ends it outright. With KeyboardInterrupt it would go on to its next job."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
