"""Test input with known answers: make a scenario, spoil it, and hand it to the product.

    scenario = tracking_scenario(seed=3)             # An object moves, and the estimates are right.
    plant_fault(scenario, "flip", 2, 3)              # The estimator fails from 2 s to 3 s.
    scenario.estimates.move(shift=[0.01, 0, 0])      # Or change the arrays in your own way.
    results = scenario.score(tmp_path)               # Or write_bag, write_files, messages, batch, recording.

Make    generators.py   tracking_scenario (truth in the camera frame) and mocap_scenario (truth in the world)
        simulator.py    simulated_scenario: the product's simulator, which can also render images
        model.py        the Scenario that they all return, and the Trajectory of its truth and its estimates
Spoil   faults.py       an estimator's noise and failures
        mistakes.py     mistakes in the set-up, such as wrong units or a clock offset
Hand on topics.py       ROS messages
        files.py        bags and pose files
        batches.py      the evaluator's input, with no messages in between
Parts   motions.py, poses.py and times.py

The functions of topics.py, files.py and batches.py take plain arrays, so a hand-made case needs no Scenario:

    write_bag(path, {"/mug": topics.poses(time_s, glide(time_s)), "/active": topics.flags([1, 2], [True, False])})

Times are seconds since the scenario's start. A pose is x, y, z, qx, qy, qz, qw. A motion is a function from N times
to (N, 7) poses. Only simulator.py uses the product's simulator or geometry. The rest computes with SciPy and encodes
with rosbags, so that a bug in the product cannot cancel out.
"""
