# A config to copy. As it stands it fits the simulated rig: ros2 launch pose_eval_ros simulation.launch.xml
# `pose-eval init` drafts one from your own topics, and docs/config.md lists every key.

objects:
  drill:
    truth: [drill]  # Its true frame, one for each instance. The default is the object's name.
    # mesh: {path: drill.ply, units: mm}  # For ADD, ADD-S, MSSD and VSD. Relative to this file, or package://.
    # symmetry: {axis: z, order: 2}
    # labels: ["15"]  # Class ids by which estimators call it.

estimators:
  simulated:
    source: /sim/estimate  # A topic, or tf:PARENT:CHILD.
    object: drill  # For messages that name no class.

# What /tf and /tf_static do not give. There must be a path from the estimates' frame to the true frame.
frames:
  - {child: drill, source: /sim/mocap/drill}  # Its parent is the frame in the header.
  - {child: camera, parent: world, xyz: [-0.65, 0, 0.595], rpy_deg: [-120, 0, -90]}

camera:  # Each is optional.
  info: /sim/camera/camera_info  # An object out of view is then not held against the estimator.
  color: /sim/camera/color  # For ~/overlay.
  # depth: /sim/camera/depth  # With a mesh: VSD, visibility and depth support.

tolerance: {translation_m: 0.05, rotation_deg: 5, max_latency_s: 0.25}

# clips: {before_s: 5, after_s: 2}  # Saves a bag around each failure.
