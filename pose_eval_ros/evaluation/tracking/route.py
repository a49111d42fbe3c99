"""The chains of the frame graph that an estimate in a given frame is scored through."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain as joined

from pose_eval_ros.errors import Finding, listing
from pose_eval_ros.evaluation.sources import parse_source
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.camera_state import CameraState
from pose_eval_ros.evaluation.tracking.context import Context
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.edge import ALWAYS, NEVER, Edge
from pose_eval_ros.geometry.frame_graph import UNNAMED, Chain, FrameGraph
from pose_eval_ros.geometry.parent_switch import ParentSwitch

SAME_FRAME = Chain(())


@dataclass(frozen=True)
class Route:
    """A chain is None where nothing connects its ends."""

    frame: str  # The frame that the records are in.
    to_frame: Chain | None  # From the frame of the messages, where tf:PARENT:CHILD spans several edges.
    truths: tuple[Chain | None, ...]  # T_frame_instance.
    fixed: str
    to_fixed: Chain | None  # T_fixed_frame.
    fixed_truths: tuple[Chain | None, ...]  # T_fixed_instance.
    to_camera: Chain | None  # T_camera_frame.
    to_depth_camera: Chain | None
    read_at_stamp: tuple[Edge | ParentSwitch, ...]
    read_at_arrival: tuple[Edge | ParentSwitch, ...]
    shape: Hashable  # Equal for routes, and their targets, that are scored by the same steps.

    @classmethod
    def find(
        cls, context: Context, target: Target, estimator: str, sent_frame: str, fixed: str | None = None
    ) -> "Route":
        graph, config = context.graph, context.config
        frame = parse_source(config.estimators[estimator].source).parent or sent_frame
        to_frame = SAME_FRAME if frame == sent_frame else graph.chain(frame, sent_frame)
        anchor = frame  # The frame of the graph that stands for it.
        if target.instances:
            first = target.instances[0]
            if frame == UNNAMED or (config.align != "none" and graph.chain(frame, first) is None):
                anchor = graph.reference(first)
        truths = tuple(_to_instance(graph, anchor, instance) for instance in target.instances)

        if fixed is None:
            fixed = target.static_in or config.fixed_frame or _default_fixed_frame(graph, anchor, target.instances)
        to_fixed = graph.chain(fixed, anchor)
        fixed_truths = tuple(_to_instance(graph, fixed, instance) for instance in target.instances)
        if target.instances and graph.root(target.instances[0]) == UNNAMED != graph.root(anchor):
            # A truth file is in the estimates' frame, wherever that hangs.
            fixed_truths = tuple(truth and to_fixed and Chain([*to_fixed.links, *truth.links]) for truth in truths)

        camera = context.camera_of(estimator)
        to_camera = _to_camera(graph, camera.info, frame, anchor)
        to_depth_camera = _to_camera(graph, camera.depth_info, frame, anchor)
        at_stamp = _moving_edges(to_frame, *truths, to_fixed, to_camera, to_depth_camera)
        at_arrival = _moving_edges(*fixed_truths) if context.timebase.has_latency else ()
        chains = to_frame, truths, fixed, to_fixed, fixed_truths, to_camera, to_depth_camera
        ways = to_frame, to_fixed, to_camera, to_depth_camera, *truths, *fixed_truths
        steps = target.model is None, target.task is None, target.symmetry.trivial, *target.tolerance.limits()
        shape = frame, camera.name, steps, *(way and way.shape for way in ways)
        return cls(frame, *chains, at_stamp, at_arrival, shape)

    @property
    def is_connected(self) -> bool:
        """Whether the estimates' frame is connected to any true instance, or the object has none."""
        return self.to_frame is not None and (not self.truths or any(self.truths))

    @cached_property
    def switches(self) -> list[tuple[ParentSwitch, bool]]:
        """Its ways through frames that change their parent, each with whether it is read at the arrival."""
        reads = (self.read_at_stamp, False), (self.read_at_arrival, True)
        return [(each, at_arrival) for read, at_arrival in reads for each in read if isinstance(each, ParentSwitch)]

    def settled_until(self, now_ns: int) -> tuple[int, int]:
        """The last stamp, and the last arrival, at which all that is needed has come."""
        if self.to_frame is None or None in self.truths:
            return ALWAYS, ALWAYS
        until = {edge: edge.settled_until(now_ns) for edge in {*self.read_at_stamp, *self.read_at_arrival}}
        return (
            min(map(until.__getitem__, self.read_at_stamp), default=NEVER),
            min(map(until.__getitem__, self.read_at_arrival), default=NEVER),
        )


def side_frame_findings(context: Context, route: Route, camera: CameraState) -> Iterator[Finding]:
    """The fixed frame and the camera's, where the estimates reach the truth but not them."""
    if None in route.truths:
        return
    if route.to_fixed is None:
        message = f"No path leads from the estimates' frame '{route.frame}' to the fixed frame '{route.fixed}'."
        yield Finding("frame_missing", message, f"Name one of the frames seen: {listing(context.graph.frames())}.")
    if route.to_camera is None:
        message = (
            f"No path leads from the estimates' frame '{route.frame}' to the camera's, '{camera.frame}'. "
            "So there are no pixel, lateral or depth errors, and the object always counts as in view."
        )
        yield Finding("camera_unconnected", message, "Publish that transform, or add it under frames:.")


def _default_fixed_frame(graph: FrameGraph, frame: str, instances: tuple[str, ...]) -> str:
    """The root, or an `odom` frame that holds both sides. Above that, localization jumps and is slow (REP 105)."""
    for name in graph.lineage(frame) if instances else ():
        if name.rpartition("/")[2] == "odom" and all(name in graph.lineage(instance) for instance in instances):
            return name
    return graph.root(frame)


def _to_instance(graph: FrameGraph, frame: str, instance: str) -> Chain | None:
    """A frame that no edge mentions is not the truth of anything, not even of itself."""
    chain = graph.chain(frame, instance)
    return chain if chain and chain.links else None


def _to_camera(graph: FrameGraph, camera: Camera | None, frame: str, anchor: str) -> Chain | None:
    """Without a camera, or without names to say otherwise, the estimates are taken to be in the camera's frame."""
    if camera is None or camera.frame in (UNNAMED, frame, anchor) or anchor == UNNAMED:
        return SAME_FRAME
    return graph.chain(camera.frame, anchor)


def _moving_edges(*chains: Chain | None) -> tuple[Edge | ParentSwitch, ...]:
    return tuple(dict.fromkeys(joined.from_iterable(chain.sources for chain in chains if chain)))
