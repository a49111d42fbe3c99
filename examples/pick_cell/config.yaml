# The task frames are the grasp node's grasps. The fingers close along their y axis.
objects:
  box:
    symmetry: {axis: z, order: 2}
    task: {xyz: [0, 0, 0.045], rpy_deg: [180, 0, 0], symmetry: {axis: z, order: 2}}
    tolerance: {across_y_m: 0.014, approach_m: 0.025, roll_deg: 30}
  can:
    symmetry: {axis: z, order: continuous}
    task: {xyz: [0, 0, 0.065], rpy_deg: [180, 0, 0], symmetry: {axis: z, order: continuous}}
    tolerance: {across_m: 0.025, across_y_m: 0.014, approach_m: 0.025}
  bracket:
    task: {xyz: [0.03, 0, 0.045], rpy_deg: [180, 0, 0], symmetry: {axis: z, order: 2}}
    tolerance: {across_m: 0.025, across_y_m: 0.02, approach_m: 0.025, roll_deg: 30}

estimators:
  box_net: {source: /box_net/pose, object: box, committed: /grasp/committed}
  can_net: {source: /can_net/pose, object: can, committed: /grasp/committed}
  bracket_net: {source: /bracket_net/pose, object: bracket, committed: /grasp/committed}

frames:
  - {child: box, source: /mocap/box}
  - {child: can, source: /mocap/can}
  - {child: bracket, source: /mocap/bracket}
  # These two are also on /tf where tf2_msgs is installed.
  - {child: camera, source: /arm/camera}
  - {child: tool0, source: /arm/tool0}

camera: {info: /camera/camera_info, range_m: [0.15, 1]}
active: /grasp/target
gripper: {joint: finger_joint, open: 0.04, closed: 0.0, tool: tool0}
outcomes: /grasp/succeeded
