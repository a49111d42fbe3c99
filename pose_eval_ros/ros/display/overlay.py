"""Draws each estimate on the camera image that it was computed from, whichever of the two arrives first."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.config import ONLY_CAMERA, camera_key
from pose_eval_ros.evaluation.depth.frames import STAMP_TOLERANCE_NS
from pose_eval_ros.evaluation.samples import TrackKey
from pose_eval_ros.evaluation.tracking.evaluator import Evaluator
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.io.messages import encoder
from pose_eval_ros.io.messages.decoder import Decoder
from pose_eval_ros.io.messages.images import LazyImage
from pose_eval_ros.io.messages.raw import Messages
from pose_eval_ros.report.appearance import FAILING_RGB, TRUTH_RGB, Rgb, state_rgb
from pose_eval_ros.report.overlay import MAX_CAPTIONS, OverlayObject, draw_overlay, outline
from pose_eval_ros.report.recent_poses import HISTORY_NS, DisplayedPose, RecentPoses, pose_at

MAX_BYTES = 128 << 20
MAX_IMAGES = 200
MAX_FIGURES = 64
GRACE_NS = 100_000_000  # Extra wait for an image's ground truth, or for a slightly late estimate.
LONGEST_WAIT_NS = 2_000_000_000


def warm_up(recent_poses: RecentPoses) -> None:
    """Loads OpenCV and the renderer, so that the first subscriber does not hold up scoring."""
    ahead = poses.from_rpy((0, 0, 0), (0, 0, 1))
    for target in recent_poses.targets.values():
        outline(target, ahead, Camera(1.0, 1.0, 0.0, 0.0, 2, 2))


class Overlay:
    """Draws on one camera's colour images the estimates of the estimators that use that camera."""

    def __init__(self, recent_poses: RecentPoses, topic: str, camera: str = ONLY_CAMERA) -> None:
        self.problem = ""
        self._recent, self._topic, self._camera = recent_poses, topic, camera
        self._estimators = set(recent_poses.config.estimators_on(camera))
        self._decoder: Decoder | None = None
        self._images: list[tuple[LazyImage, int]] = []  # By stamp, each with when it was added.
        self._last_bare_frame: LazyImage | None = None  # The last frame shown with no estimate on it.
        self._last_frame: tuple[LazyImage | None, list[DisplayedPose]] = None, []  # With the estimates drawn on it.
        self._stale: set[tuple[TrackKey, str]] = set()  # Instances that the last frame showed as stale.
        self._added_ns = self._shown_ns = recent_poses.now_ns

    def add(self, messages: Messages) -> None:
        now_ns = self._recent.now_ns
        try:
            self._decoder = self._decoder or Decoder(messages.topic)
            images = self._decoder.images(messages)
        except InputError as error:
            self._set_problem(str(error))
            return
        if len(images) < len(messages):
            self._set_problem(f"{self._topic}: {self._decoder.last_problem}.")
        for image in images:
            while self._images and self._images[-1][0].stamp_ns >= image.stamp_ns:
                self._images.pop()
            self._images.append((image, now_ns))
            self._added_ns = now_ns
            room = min(max(MAX_BYTES // max(len(image.data), 1), 2), MAX_IMAGES)
            self._images = [each for each in self._images[-room:] if each[1] >= now_ns - HISTORY_NS]

    def prepare(self, evaluator: Evaluator) -> Callable[[], bytes | None] | None:
        """Returns a function that draws the next overlay in any thread, or None if there is nothing new to show."""
        current = [each for each in self._recent.current(evaluator) if each.track[0] in self._estimators]
        active_tracks = {each.track for each in current if each.answered}
        image, estimates = (
            self._frame_with_estimates(active_tracks) if active_tracks else (self._frame_without_estimates(), [])
        )
        stale = {(each.track, each.instance) for each in current if each.state == "stale"}
        if image is not None:
            self._shown_ns = self._recent.now_ns
        elif active_tracks and stale != self._stale:  # The last image stays on screen, so update its captions.
            image, estimates = self._last_frame
        self._last_frame, self._stale = (image, estimates) if image else self._last_frame, stale
        if image is None:
            self._explain_missing_overlay([each for each in current if each.answered])
            return None
        estimates = [each.gone_stale() if (each.track, each.instance) in stale else each for each in estimates]
        figures, captions = self._drawing(evaluator, image, estimates, current)
        return partial(self._draw, image, evaluator.camera_info(self._camera), figures, captions)

    def _draw(
        self, image: LazyImage, camera: Camera | None, figures: list[OverlayObject], captions: list[tuple[str, Rgb]]
    ) -> bytes | None:
        """The overlay as a serialized Image. If it cannot be drawn, `problem` says why."""
        if (pixels := image.color()) is None:
            self._set_problem(f"{self._topic}: {self._decoder and self._decoder.last_problem}.")
        elif camera is None:
            self._set_problem(
                f"there is no camera info. Set {camera_key(self._camera)}.info, and check that it is published."
            )
        elif mismatch := _mismatch(pixels.shape, image.frame, camera):
            self._set_problem(f"{self._topic} is {mismatch}. Choose the image and the info of one camera.")
        else:
            self.problem = ""
            return encoder.image(image.stamp_ns, image.frame, draw_overlay(pixels, camera, figures, captions), "rgb8")
        return None

    def _frame_with_estimates(self, tracks: set[TrackKey]) -> tuple[LazyImage | None, list[DisplayedPose]]:
        """The newest image with the most tracks' estimates, among those done waiting for the slowest track."""
        newest = [self._recent.history[track][-1] for track in tracks]
        delays_ns = [each.decided_ns - each.stamp_ns for each in newest]
        wait_ns = min(max(delays_ns) - min(delays_ns) + GRACE_NS, LONGEST_WAIT_NS)
        estimates = self._estimates_by_image(tracks)
        for index in sorted(estimates, key=lambda index: (len(estimates[index]), index), reverse=True):
            shown = [each for group in estimates[index].values() for each in group]
            waited_ns = self._recent.now_ns - min(each.decided_ns for each in shown)
            if len(estimates[index]) == len(tracks) or waited_ns > wait_ns:
                image, self._images = self._images[index][0], self._images[index + 1 :]
                return image, shown
        return None, []

    def _estimates_by_image(self, tracks: set[TrackKey]) -> dict[int, dict[TrackKey, list[DisplayedPose]]]:
        """By image index and track: the estimates whose stamp is nearest to the image's."""
        stamps = [image.stamp_ns for image, _ in self._images]
        estimates: dict[int, dict[TrackKey, list[DisplayedPose]]] = defaultdict(dict)
        for track in tracks if stamps else ():
            for displayed in self._recent.history[track]:
                if not stamps[0] - STAMP_TOLERANCE_NS <= displayed.stamp_ns <= stamps[-1] + STAMP_TOLERANCE_NS:
                    continue
                after = bisect_left(stamps, displayed.stamp_ns)
                near = range(max(after - 1, 0), min(after + 1, len(stamps)))
                apart_ns, index = min((abs(stamps[index] - displayed.stamp_ns), index) for index in near)
                if apart_ns <= STAMP_TOLERANCE_NS:
                    group = estimates[index].setdefault(track, [])
                    if group and apart_ns < abs(stamps[index] - group[0].stamp_ns):
                        group.clear()
                    if not group or group[0].stamp_ns == displayed.stamp_ns:
                        group.append(displayed)
        return estimates

    def _frame_without_estimates(self) -> LazyImage | None:
        """The newest image not yet shown, to draw the ground truth alone while no estimator publishes."""
        settled = [image for image, added_ns in self._images if added_ns < self._recent.now_ns - GRACE_NS]
        if not settled or settled[-1] is self._last_bare_frame:
            return None
        self._last_bare_frame = settled[-1]
        return settled[-1]

    def _drawing(
        self, evaluator: Evaluator, image: LazyImage, estimates: list[DisplayedPose], current: list[DisplayedPose]
    ) -> tuple[list[OverlayObject], list[tuple[str, Rgb]]]:
        answered = {(each.track, each.instance) for each in estimates}
        others = [each for each in current if each.instance and (each.track, each.instance) not in answered]
        figures, captions, truth_drawn = [], [], set()
        for displayed in [*estimates, *others][:MAX_FIGURES]:
            words, rgb = displayed.words(), state_rgb(displayed.state)
            if displayed.state == "stale":
                words = [words[0], "(the object has moved since)"]
            if displayed not in estimates:
                if displayed.answered and displayed.state != "stale":
                    words, rgb = ["no answer to this frame"], state_rgb("")
                displayed = self._recent.with_truth(displayed, evaluator, image.stamp_ns)
            chains, target = (
                evaluator.chains(*displayed.track, displayed.frame),
                self._recent.targets[displayed.track[1]],
            )
            T_camera_frame = pose_at(chains.to_camera if chains else None, displayed.stamp_ns)
            if chains and chains.to_camera is None:
                words.append("(no path to the camera's frame)")
            figures.append(OverlayObject(target, poses.compose(T_camera_frame, displayed.estimate), rgb))
            if displayed.instance and poses.is_valid(displayed.truth) and displayed.instance not in truth_drawn:
                truth_drawn.add(displayed.instance)
                figures.append(OverlayObject(target, poses.compose(T_camera_frame, displayed.truth), dashed=True))
            captions.append((f"{displayed.track[0]} / {displayed.instance or target.name}: {'  '.join(words)}", rgb))
        crowded = len(captions) >= MAX_CAPTIONS  # Lines keep their places, unless a failure would be cut off.
        captions.sort(key=lambda caption: (crowded and caption[1] != FAILING_RGB, caption[0]))
        return figures, [*captions, ("- - truth", TRUTH_RGB)] if truth_drawn else captions

    def _explain_missing_overlay(self, estimates: list[DisplayedPose]) -> None:
        long_ago_ns = self._recent.now_ns - HISTORY_NS
        if self._added_ns < long_ago_ns and not self.problem:
            self._set_problem(f"no image is coming on {self._topic}. Check that the camera publishes it.")
        elif self._added_ns >= long_ago_ns and any(each.decided_ns > self._shown_ns + HISTORY_NS for each in estimates):
            fix = "Stamp each estimate with its image's stamp."
            self._set_problem(f"no recent image on {self._topic} has the stamp of an estimate. {fix}")

    def _set_problem(self, cause: str) -> None:
        self.problem = f"There is no overlay: {cause}"


def _mismatch(shape: tuple[int, ...], frame: str, camera: Camera) -> str:
    if shape[:2] != (camera.height, camera.width):
        return f"{shape[1]}×{shape[0]}, but the camera info is for {camera.width}×{camera.height}"
    if frame and camera.frame not in ("", frame):
        return f"in '{frame}', but the camera info is for '{camera.frame}'"
    return ""
