"""Clocks: mapping log times to the robot's clock, clock jumps, and the clock that a timeline runs on."""
