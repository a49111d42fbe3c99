# format: 1
objects:
  drill:
    symmetry: none
    labels: []
    tolerance:
      translation_m: 0.05
      rotation_deg: 5.0
      rotation_raw_deg: null
      lateral_m: null
      depth_m: null
      add_m: null
      adds_m: null
      mssd_m: null
      proj_px: null
      mspd_px: null
      vsd: null
      consumed_translation_m: null
      consumed_rotation_deg: null
      approach_m: null
      across_m: null
      roll_deg: null
      tilt_deg: null
      max_age_s: null
      max_latency_s: 0.2
      min_depth_support: 0.5
estimators:
  sim:
    units: m
    source: /estimate
    object: drill
frames:
- units: m
  child: drill
  source: /mocap/drill
  time_offset_s: 0.0
- units: m
  xyz:
  - -0.65
  - 0.0
  - 0.595
  quat_xyzw:
  - -0.6123724356957946
  - 0.6123724356957945
  - -0.3535533905932738
  - 0.35355339059327384
  child: camera
  parent: world
  time_offset_s: 0.0
camera:
  info: /camera/camera_info
tolerance:
  max_latency_s: 0.2
align: none
max_gap_s: 0.15
max_wait_s: 0.5
recover_s: 0.2
rpe_interval_s: 1.0
tags: {}
