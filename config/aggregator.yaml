# For diagnostic_aggregator. If the robot has an aggregator already, copy the `pose_eval` block into its config.
/**:
  ros__parameters:
    pose_eval:
      type: diagnostic_aggregator/GenericAnalyzer
      path: Pose evaluation
      contains: ["pose_eval: "]
      timeout: 5.0
