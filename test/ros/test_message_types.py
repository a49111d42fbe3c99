import pytest
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from support.ros import needs_ros

from pose_eval_ros.errors import InputError
from pose_eval_ros.ros.message_types import installed_definition, message_class

pytestmark = needs_ros


@pytest.mark.parametrize(
    "name",
    [
        "nav_msgs/msg/Odometry",
        "sensor_msgs/msg/CameraInfo",
        "sensor_msgs/msg/CompressedImage",
        "diagnostic_msgs/msg/DiagnosticArray",
        "shape_msgs/msg/SolidPrimitive",
        "type_description_interfaces/msg/FieldType",
    ],
)
def test_a_definition_from_the_class_has_the_published_hash(name):
    store = get_typestore(Stores.EMPTY)
    store.register(get_types_from_msg(installed_definition(name), name))
    assert store.hash_rihs01(name) == get_typestore(Stores.ROS2_JAZZY).hash_rihs01(name)


@pytest.mark.parametrize("name", ["acme_msgs/msg/Part", "std_msgs/msg/Part"])
def test_a_missing_type_names_its_package(name):
    with pytest.raises(InputError, match=f"Install {name.split('/')[0]}"):
        message_class(name)
