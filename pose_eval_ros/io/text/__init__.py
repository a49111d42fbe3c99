"""Users' text files: poses, mocap exports, outcomes, tags, probed points and boxes."""
