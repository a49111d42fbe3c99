"""Messages that the package reads but never sends, made quickly with its own encoder."""

from pose_eval_ros.io.messages.encoder import encode, header


def tf_message(stamp_ns, edges):
    """From each edge's parent, child and pose."""
    transforms = [
        {"header": header(stamp_ns, parent), "child_frame_id": child, "transform": pose}
        for parent, child, pose in edges
    ]
    return encode("tf2_msgs/msg/TFMessage", transforms=transforms)


def detection_array(stamp_ns, frame, seen):
    """A Detection3DArray from each detection's class, score, track id and pose."""
    detections = [
        {
            "header": header(stamp_ns, frame),
            "results": [{"hypothesis": {"class_id": label, "score": score}, "pose": {"pose": pose}}],
            "bbox": {"center": pose},
            "id": track_id,
        }
        for label, score, track_id, pose in seen
    ]
    return encode("vision_msgs/msg/Detection3DArray", header=header(stamp_ns, frame), detections=detections)
