"""The recording that `doctor` and `calibrate` work on: a bag, files, or some seconds of the running system."""

from pathlib import Path

from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.workflows.streams.intake import Intake
from pose_eval_ros.workflows.streams.recording import Recording, load_recording


def recording_of(
    config: Config, bag: Path | None, start_s: float | None, end_s: float | None, live_s: float
) -> Recording:
    config = config.model_copy(update={"camera": config.camera.model_copy(update={"depth": None, "depth_info": None})})
    topics = [name for name, subscription in Intake(config).topics.items() if not subscription.optional]
    if bag or not topics:
        return load_recording(config, bag, start_s, end_s)
    if start_s is not None or end_s is not None:
        raise InputError("--start and --end cut a recording. To listen for longer or shorter, use --seconds.")

    from pose_eval_ros.ros.startup import require_ros

    try:
        require_ros()
    except InputError as error:
        raise InputError(f"{topics[0]} is not a file, and no bag is named. To listen to it live, {error}") from None
    from pose_eval_ros.ros.inspection import record_live

    return record_live(config, live_s)
