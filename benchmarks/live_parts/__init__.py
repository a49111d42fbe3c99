"""What the live benchmarks are built from. Only `traffic` imports without ROS."""
