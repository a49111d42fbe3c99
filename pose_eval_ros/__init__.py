"""Scores 6-DoF object pose estimators: live on ROS 2, from bags and files, and on BOP datasets."""
