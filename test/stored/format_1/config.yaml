objects:
  drill: {}
estimators:
  sim:
    source: /estimate
    object: drill
frames:
- child: drill
  source: /mocap/drill
- child: camera
  parent: world
  xyz:
  - -0.65
  - 0.0
  - 0.595
  quat_xyzw:
  - -0.6123724356957946
  - 0.6123724356957945
  - -0.3535533905932738
  - 0.35355339059327384
camera:
  info: /camera/camera_info
tolerance:
  max_latency_s: 0.2
