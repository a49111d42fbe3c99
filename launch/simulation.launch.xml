<!-- The monitor on a simulated rig, with a simulated estimator whose faults are planted. Unlike `pose-eval demo`,
     it joins your ROS domain, so that your own tools can watch it. It takes monitor.launch.xml's arguments too. -->
<launch>
  <arg name="seed" default="0" description="Picks the motion and the faults."/>

  <node pkg="pose_eval_ros" exec="simulator" output="screen">
    <param name="seed" value="$(var seed)"/>
  </node>
  <node pkg="pose_eval_ros" exec="simulated_estimator" output="screen">
    <param name="seed" value="$(var seed)"/>
  </node>

  <include file="$(find-pkg-share pose_eval_ros)/launch/monitor.launch.xml">
    <arg name="config" value="$(find-pkg-share pose_eval_ros)/config/example.yaml"/>
  </include>
</launch>
