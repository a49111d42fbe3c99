"""Serialised ROS messages: their definitions, the decoder and the encoder."""
