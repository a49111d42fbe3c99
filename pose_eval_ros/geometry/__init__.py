"""Poses, the frame graph, cameras, object models, symmetries and the depth renderer."""
