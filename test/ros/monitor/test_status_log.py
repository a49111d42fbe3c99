from types import SimpleNamespace

from support.live import MUG, Monitor, Mug
from support.ros import needs_ros, ros_domain

from pose_eval_ros.errors import Finding
from pose_eval_ros.report.dashboard import TrackRow

pytestmark = needs_ros


def logged(updates):
    """The lines for (tracks, findings) at 4 Hz."""
    from pose_eval_ros.ros.monitor.diagnostics import Status
    from pose_eval_ros.ros.monitor.status_log import StatusLog

    lines = []
    log = StatusLog(SimpleNamespace(info=lines.append, warning=lines.append))
    for number, (tracks, findings) in enumerate(updates):
        log.update(Status(tracks, [], findings, [], {}, []), number * 250_000_000)
    return lines


def test_a_state_that_flaps_is_logged_every_two_seconds_and_ends_on_its_last_state():
    states = ["ok", "error"] * 20 + ["lost"] * 40
    lines = logged(([TrackRow("net", "mug", state)], []) for state in states)
    assert len(lines) == 6 and "8 changes" in lines[1] and "LOST" in lines[-1]


def test_a_failure_between_two_updates_is_logged():
    lines = logged(([TrackRow("net", "mug", "ok", failures=number // 20)], []) for number in range(40))
    assert len(lines) == 2 and "1 failure" in lines[1]


def test_each_finding_is_logged_once_as_its_count_grows_and_no_track_is_left_out():
    tracks = [TrackRow("net", f"cup_{number}", "ok") for number in range(50)]
    found = ([Finding("gaps", f"{count} samples of 'cup_{it}'", "") for it in (1, 2)] for count in range(20))
    lines = logged((tracks, findings) for findings in found)
    assert len(lines) == len(set(lines)) == 52


def test_the_log_reaches_rosout_as_text_and_names_the_frame_of_the_markers(tmp_path):
    from rcl_interfaces.msg import Log
    from rclpy.qos import DurabilityPolicy, QoSProfile
    from visualization_msgs.msg import MarkerArray

    name = "n%s{name}\x1b[2J"
    config = MUG | {
        "estimators": {name: {"source": "estimate"}},
        "frames": [*MUG["frames"], {"child": "camera", "parent": "mocap", "xyz": [1, 0, 0]}],
    }
    with ros_domain(tmp_path) as ros:
        heard = ros.collect(Log, "/rosout", QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL))
        markers, mug, monitor = ros.collect(MarkerArray, "/pose_eval/markers"), Mug(ros), Monitor(ros, tmp_path, config)

        def levels(words):
            return [line.level for line in heard if words in line.msg]

        assert ros.until(lambda: levels(r"n%s{name}\x1b[2J / mug: OK"), mug)[0] == 20
        assert {marker.header.frame_id for marker in ros.until(lambda: markers, mug)[-1].markers} == {"mocap"}
        mug.error_m = 0.2
        assert ros.until(lambda: levels("mug: ERROR"), mug)[0] == 30
        assert len(ros.until(lambda: levels("set Fixed Frame to 'mocap'"), mug)) == 1
        assert monitor.status("monitor")[2]["rviz_fixed_frame"] == "mocap"
        monitor.finish()
    console = monitor.process.log()
    assert "set Fixed Frame to 'mocap'" in console and "[WARN]" not in console and "\x1b" not in console
    assert any("mug: ERROR" in path.read_text() for path in (tmp_path / "ros_log").rglob("*.log"))
