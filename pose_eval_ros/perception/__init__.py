"""The simulator, the reference tracker and fiducials."""
