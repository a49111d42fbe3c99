"""Draws the terminal dashboard on its own thread, so that a stalled or closed terminal never delays a tick."""

import sys
from contextlib import suppress
from threading import Event, Thread

from pose_eval_ros.report.dashboard import Dashboard
from pose_eval_ros.ros.monitor.diagnostics import Status

CLOSE_S = 1.0


class Screen:
    def __init__(self) -> None:
        self._status: Status | None = None
        self._changed = Event()
        self._thread = Thread(target=self._draw, daemon=True)

    def show(self, status: Status) -> None:
        """Only the newest status is kept while the terminal is busy."""
        if self._thread.ident is None:
            self._thread.start()
        self._status = status
        self._changed.set()

    def close(self) -> None:
        self._status = None
        self._changed.set()
        if self._thread.is_alive():
            self._thread.join(CLOSE_S)

    def _draw(self) -> None:
        with suppress(OSError):
            print("The monitor is running. Ctrl-C ends the run and gives the results.", file=sys.stderr)
        with suppress(OSError), Dashboard() as board:
            while self._changed.wait():
                self._changed.clear()
                if (status := self._status) is None:
                    return
                board.show(status.tracks, [each.row for each in status.inputs], status.notes(), status.rviz_hint)
