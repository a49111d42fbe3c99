<mujoco model="pick_cell">
  <compiler angle="degree" autolimits="true"/>
  <option timestep="0.002" integrator="implicitfast" cone="elliptic" impratio="10"/>
  <default>
    <geom friction="0.8 0.01 0.001" condim="4" solref="0.005 1" density="600"/>
    <default class="linear">
      <joint type="slide" damping="150"/>
      <position kp="6000" forcerange="-250 250"/>
    </default>
    <default class="angular">
      <joint type="hinge" damping="2.5" armature="0.01"/>
      <position kp="100" forcerange="-30 30"/>
    </default>
    <default class="finger">
      <joint type="slide" range="0 0.04" damping="40" armature="0.2"/>
      <geom type="box" size="0.01 0.004 0.025"/>
    </default>
  </default>

  <worldbody>
    <geom name="table" type="plane" size="1 1 0.1" friction="0.4 0.005 0.001"/>

    <!-- A gantry with a wrist. At zero it points down, and its fingers close along y. They open to 80 mm. -->
    <body name="hand" gravcomp="1">
      <joint name="x" class="linear" axis="1 0 0"/>
      <joint name="y" class="linear" axis="0 1 0"/>
      <joint name="z" class="linear" axis="0 0 1"/>
      <joint name="yaw" class="angular" axis="0 0 1"/>
      <joint name="pitch" class="angular" axis="0 1 0"/>
      <joint name="roll" class="angular" axis="1 0 0"/>
      <geom name="palm" type="box" size="0.02 0.05 0.015" pos="0 0 0.055" mass="1"/>
      <site name="tool0" euler="180 0 0"/>
      <site name="camera" pos="0.05 0 0.08" xyaxes="0 -1 0 -1 0 0"/>
      <body name="left_finger" pos="0 0.004 0.015" gravcomp="1" childclass="finger">
        <joint name="finger_joint" axis="0 1 0"/>
        <geom/>
      </body>
      <body name="right_finger" pos="0 -0.004 0.015" gravcomp="1" childclass="finger">
        <joint name="mirrored_finger_joint" axis="0 -1 0"/>
        <geom/>
      </body>
    </body>

    <!-- Each object's origin is the centre of its base, and its `pos` is the middle of its place on the table. -->
    <body name="box" pos="0 -0.17 0">
      <freejoint name="box"/>
      <geom type="box" size="0.045 0.025 0.03" pos="0 0 0.03"/>
    </body>
    <body name="can" pos="0.1 0 0">
      <freejoint name="can"/>
      <geom type="cylinder" size="0.026 0.04" pos="0 0 0.04"/>
    </body>
    <body name="bracket" pos="0 0.17 0">
      <freejoint name="bracket"/>
      <geom type="box" size="0.045 0.025 0.004" pos="0 0 0.004"/>
      <geom type="box" size="0.015 0.02 0.026" pos="0.03 0 0.034"/>
    </body>
  </worldbody>

  <contact>
    <exclude body1="left_finger" body2="right_finger"/>
  </contact>
  <equality>
    <joint joint1="finger_joint" joint2="mirrored_finger_joint" solref="0.005 1"/>
  </equality>
  <actuator>
    <position joint="x" class="linear"/>
    <position joint="y" class="linear"/>
    <position joint="z" class="linear" forcerange="-130 250"/>
    <position joint="yaw" class="angular"/>
    <position joint="pitch" class="angular"/>
    <position joint="roll" class="angular"/>
    <position joint="finger_joint" kp="2000" forcerange="-40 40"/>
  </actuator>
</mujoco>
