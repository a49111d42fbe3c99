"""ROS messages as bytes: their definitions, the decoder and the encoder."""
