"""The monitor's ROS parameters. Each is also an option of `pose-eval monitor`, which gives its default."""

from dataclasses import dataclass, field, fields
from typing import Any

from pose_eval_ros.errors import InputError


def _parameter(default: Any, description: str) -> Any:
    return field(default=default, metadata={"description": description})


@dataclass(frozen=True)
class Settings:
    config: str = _parameter("", "The config file. Give it, or truth and estimate.")
    truth: str = _parameter("", "The true pose: a topic, tf:PARENT:CHILD or a file.")
    estimate: str = _parameter("", "The estimates: a topic or tf:PARENT:CHILD.")
    mesh: str = _parameter("", "The object's mesh, for ADD, ADD-S and MSSD.")
    mesh_units: str = _parameter("", "The mesh's units: m (the default), cm, mm or in.")
    align: str = _parameter("", "none (the default), or origin to start the estimates at the truth.")
    plugin: str = _parameter("", "A Python file that adds metrics of your own. Separate several with a colon.")
    out: str = _parameter("", "The results folder. Empty for a new one under the working directory.")
    overwrite: bool = _parameter(False, "Replace the results that are in that folder.")
    record: str = _parameter("", "A new bag folder for all input. Empty for no recording.")
    record_images: bool = _parameter(True, "Record images too. Without them the bag gives no depth columns.")


def declare(node: Any, defaults: Settings) -> Settings:
    """Declares each setting as a read-only parameter, and returns the values with `--ros-args` overrides applied."""
    from rcl_interfaces.msg import ParameterDescriptor
    from rclpy.exceptions import InvalidParameterTypeException

    values = {}
    for setting in fields(Settings):
        descriptor = ParameterDescriptor(description=setting.metadata["description"], read_only=True)
        try:
            values[setting.name] = node.declare_parameter(
                setting.name, getattr(defaults, setting.name), descriptor
            ).value
        except InvalidParameterTypeException:
            wanted = "true or false" if setting.type is bool else "text; put a number in quotes, as in \"'12'\""
            raise InputError(f"The parameter {setting.name} takes {wanted}.") from None
    return Settings(**values)
