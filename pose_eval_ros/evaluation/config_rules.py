"""What a config must hold together, beyond each value being of the right kind."""

from collections import Counter
from collections.abc import Iterator

from pose_eval_ros.errors import listing
from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.metrics import needing
from pose_eval_ros.evaluation.sources import parse_source


def contradictions(config: Config) -> Iterator[str]:
    yield from _of_estimators(config)
    yield from _of_frames(config)
    for name in config.objects:
        yield from _of_object(config, name)
    camera = config.camera
    if camera.info and camera.intrinsics:
        yield "camera: give info or intrinsics, not both"
    if camera.depth and not (camera.info or camera.intrinsics or camera.depth_info):
        yield "camera.depth: depth needs its camera; add camera.info, or camera.depth_info"


def _of_estimators(config: Config) -> Iterator[str]:
    for name, estimator in config.estimators.items():
        source = parse_source(estimator.source)
        if estimator.object and estimator.object not in config.objects:
            yield f"estimators.{name}.object: '{estimator.object}' is not under objects: ({listing(config.objects)})"
        if (source.kind == "tf" or source.body) and not estimator.object and len(config.objects) > 1:
            yield f"estimators.{name}: its source is one body, so say which object it is with object:"
        for frame in config.frames:
            truth = parse_source(frame.source or "fixed")
            if source.kind == truth.kind == "tf" and source.name == truth.name:
                yield f"the tf edge of '{source.name}' is {name}'s own, so it cannot be truth too; name another frame"


def _of_frames(config: Config) -> Iterator[str]:
    for child, count in Counter(frame.child for frame in config.frames).items():
        if count > 1:
            yield f"frames: '{child}' is the child of {count} edges, and a frame has one parent; turn one edge round"
    parents = {frame.child: frame.parent for frame in config.frames}
    for child in parents:
        above = parents[child]
        for _ in parents:
            if above == child or above not in parents:
                break
            above = parents[above]
        if above == child:
            yield f"frames: the edges above '{child}' lead back to it; remove one of the loop"
            break
    camera = config.camera
    if any(frame.fiducial for frame in config.frames) and not (camera.color and (camera.info or camera.intrinsics)):
        yield "frames: a fiducial is found in images; add camera.color and camera.info"
    instances = Counter(name for target in config.objects for name in config.instances(target))
    labels = Counter(label for name, entry in config.objects.items() for label in {name, *entry.labels})
    by_class = any(not estimator.object for estimator in config.estimators.values())
    if by_class and (shared := [label for label, count in labels.items() if count > 1]):
        yield f"objects: the label {listing(shared)} is of two objects; list them as instances of one, under truth:"
    if shared := [name for name, count in instances.items() if count > 1]:
        yield f"objects: {listing(shared)} is the truth of two instances; give each a frame of its own"


def _of_object(config: Config, name: str) -> Iterator[str]:
    entry, camera = config.objects[name], config.camera
    if entry.symmetry == "auto" and not entry.mesh:
        yield f"objects.{name}.symmetry: auto needs a mesh; add one, or list the axes"
    if config.align != "none" and len(config.instances(name)) > 1:
        yield f"align: {name} has several instances, which cannot be aligned; fit the offset with pose-eval calibrate"
    if not config.instances(name):
        return
    needs = {
        "a mesh": (entry.mesh, needing("mesh")),
        "camera.info": (camera.info or camera.intrinsics, needing("camera")),
        "camera.depth": (camera.depth, needing("depth")),
        "a task frame": (entry.task, needing("task")),
    }
    limits = config.tolerance_of(name).limits()
    if not limits:
        yield f"tolerance: every limit of {name} is null, so no pose could fail; set at least one"
    for need, (given, columns) in needs.items():
        for column in [column for column in columns if column in limits and not given][:1]:
            yield f"tolerance.{column}: it needs {need}, which {name} lacks; add that, or remove the limit"
