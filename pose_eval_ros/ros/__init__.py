"""Nodes. The only folder that imports rclpy or a message package."""
