rosbag2_bagfile_information:
  version: 8
  storage_identifier: mcap
  starting_time:
    nanoseconds_since_epoch: 1750000000003000000
  duration:
    nanoseconds: 3060000000
  message_count: 140
  topics_with_message_count:
  - topic_metadata:
      name: /pose_eval/marks
      type: std_msgs/msg/String
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: ''
    message_count: 18
  - topic_metadata:
      name: /mocap/drill
      type: geometry_msgs/msg/PoseStamped
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: ''
    message_count: 62
  - topic_metadata:
      name: /camera/camera_info
      type: sensor_msgs/msg/CameraInfo
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: ''
    message_count: 30
  - topic_metadata:
      name: /estimate
      type: geometry_msgs/msg/PoseStamped
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: ''
    message_count: 30
  compression_format: ''
  compression_mode: ''
  relative_file_paths:
  - bag_0.mcap
  files:
  - path: bag_0.mcap
    starting_time:
      nanoseconds_since_epoch: 1750000000003000000
    duration:
      nanoseconds: 3060000000
    message_count: 140
  custom_data: {}
  ros_distro: ''
