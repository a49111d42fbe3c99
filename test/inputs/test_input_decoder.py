import numpy as np
import pytest
from support import traffic
from support.scenario.batches import config_of

from pose_eval_ros.inputs.input_decoder import InputDecoder

RAW, RECTIFIED = (600, True), (500, False)  # The focal length, and whether there is distortion.


@pytest.mark.parametrize(
    ("topics", "expected"),
    [
        ({"color": "/image_raw"}, {"camera": RAW}),
        ({"color": "/image_rect"}, {"camera": RECTIFIED}),
        ({"depth": "/depth/image_rect_raw"}, {"camera": RECTIFIED}),
        ({"color": "/image_raw", "depth": "/depth/image_rect_raw"}, {"camera": RAW, "depth_camera": RECTIFIED}),
    ],
)
def test_each_image_topic_gets_the_camera_that_its_name_calls_for(topics, expected):
    k, p = np.array([[600.0, 0, 320], [0, 600, 240], [0, 0, 1]]), np.array([[500.0, 0, 320], [0, 500, 240], [0, 0, 1]])
    info = {"height": 480, "width": 640, "distortion_model": "plumb_bob", "k": k, "p": p @ np.eye(3, 4)}
    messages = traffic.messages("sensor_msgs/CameraInfo", [info | {"d": np.array([-0.3, 0.1, 0, 0, 0])}])
    events = InputDecoder(config_of(camera={"info": messages.topic.name, **topics})).batch([messages], 10).events
    cameras = {event.kind: event.value for event in events if event.kind != "camera_frame"}
    assert {kind: (camera.fx, any(camera.distortion)) for kind, camera in cameras.items()} == expected
