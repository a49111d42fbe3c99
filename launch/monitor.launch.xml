<launch>
  <arg name="config" description="The config file."/>
  <arg name="plugin" default="" description="A Python file that adds metrics of your own."/>
  <arg name="out" default="" description="The results folder. Empty for a new one under the working directory."/>
  <arg name="record" default="" description="A new bag folder for all input. Empty for no recording."/>
  <arg name="record_images" default="true" description="Record images too."/>
  <arg name="namespace" default="/" description="The node's namespace, which relative topics in the config follow."/>
  <arg name="use_sim_time" default="false" description="Take the time from /clock."/>
  <arg name="rviz" default="false" description="Also start rviz2."/>
  <arg name="aggregator" default="false" description="Also start a diagnostic aggregator."/>

  <!-- By default launch kills a node ten seconds after Ctrl-C, and a long run's results take longer to write. -->
  <let name="sigterm_timeout" value="600"/>

  <node pkg="pose_eval_ros" exec="monitor" name="pose_eval" namespace="$(var namespace)" output="screen">
    <param name="config" value="$(var config)" type="str"/>
    <param name="plugin" value="$(var plugin)" type="str"/>
    <param name="out" value="$(var out)" type="str"/>
    <param name="record" value="$(var record)" type="str"/>
    <param name="record_images" value="$(var record_images)"/>
    <param name="use_sim_time" value="$(var use_sim_time)"/>
  </node>

  <node if="$(var rviz)" pkg="rviz2" exec="rviz2" namespace="$(var namespace)"
        args="-d $(find-pkg-share pose_eval_ros)/config/pose_eval.rviz">
    <remap from="/pose_eval/markers" to="pose_eval/markers"/>
    <remap from="/pose_eval/overlay" to="pose_eval/overlay"/>
    <param name="use_sim_time" value="$(var use_sim_time)"/>
  </node>

  <node if="$(var aggregator)" pkg="diagnostic_aggregator" exec="aggregator_node">
    <param from="$(find-pkg-share pose_eval_ros)/config/aggregator.yaml"/>
    <param name="use_sim_time" value="$(var use_sim_time)"/>
  </node>
</launch>
