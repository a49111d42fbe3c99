"""`~/reset` and `~/save`, served between ticks with the node's parameter services."""

from concurrent.futures import Future as ThreadFuture
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import SetParametersResult
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.executors import SingleThreadedExecutor
from rclpy.task import Future
from std_srvs.srv import Trigger

from pose_eval_ros.ros.monitor.saver import Saver
from pose_eval_ros.ros.monitor.session import Session
from pose_eval_ros.ros.subscription import NeverExecutedGroup


class Services:
    def __init__(self, node: Any, session: Session, out: Path | None) -> None:
        self._session, self._out = session, out
        self._saver = Saver()
        self._saving: tuple[ThreadFuture[str], Future] | None = None
        # With use_sim_time, rclpy's own /clock subscription costs ten times as much as polling, and is not needed.
        for subscription in node.subscriptions:
            subscription.callback_group = NeverExecutedGroup()
        node.add_on_set_parameters_callback(_refuse_change)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)
        node.create_service(Trigger, "~/reset", self._reset)
        node.create_service(Trigger, "~/save", self._save, callback_group=ReentrantCallbackGroup())

    def serve(self) -> None:
        if self._saving and self._saving[0].done():
            (job, answer), self._saving = self._saving, None
            answer.set_result(job.result())
        self._executor.spin_once(timeout_sec=0)

    def close(self) -> None:
        """Waits for a save in progress, which must not overwrite the final results."""
        self._saver.close()
        if self._saving:
            self.serve()
        self._executor.shutdown(timeout_sec=0)

    def _reset(self, _: Any, response: Any) -> Any:
        self._session.reset()
        response.success, response.message = True, "A new run has begun. Earlier runs stay in the results."
        return response

    async def _save(self, _: Any, response: Any) -> Any:
        """Responds once the files are written. Scoring continues meanwhile."""
        if not self._out:
            problem = "There is no results folder. Start the monitor with --out."
        elif self._saving:
            problem = "An earlier save is still being written. Call again when it has answered."
        else:
            job = self._saver.start(self._session.request_progress(), self._out, self._session.bag_path)
            self._saving = job, Future(executor=self._executor)
            problem = await self._saving[1]
        response.success, response.message = not problem, problem or f"Results are in {self._out}"
        return response


def _refuse_change(_: Any) -> SetParametersResult:
    """Rejects all parameter changes. Only `use_sim_time` needs this, since rclpy declares it writable."""
    return SetParametersResult(successful=False, reason="A run has one set of parameters. Restart the monitor.")
