"""`python -m pose_eval_ros` is `pose-eval`."""

from pose_eval_ros.cli.main import main

if __name__ == "__main__":
    main()
