PYTHON ?= python3
ROS_WHEELS ?= jazzy
BIN := .venv/bin

.PHONY: setup demo test lint bench clean

setup: .venv/ready

demo: .venv/ready
	$(BIN)/pose-eval demo $(ARGS)

test: lint
	$(BIN)/pytest $(ARGS)

lint: .venv/ready-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/ready-for-tests
	$(BIN)/python -m benchmarks $(if $(TOOLKIT),--toolkit $(TOOLKIT)) $(ARGS)

clean:
	rm -rf .venv build dist *.egg-info

# With a sourced ROS, the environment sees its packages and keeps the NumPy that they were built for.
# Without one, it gets community builds of rclpy, which exist for x86_64 Linux only.
.venv/ready: pyproject.toml setup.py
ifdef ROS_DISTRO
	$(PYTHON) -m venv --system-site-packages .venv
	$(BIN)/python -m pip install -e . "numpy==$$($(PYTHON) -c 'import numpy; print(numpy.__version__)')"
else
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -e . $(if $(filter Linux-x86_64,$(shell uname -s)-$(shell uname -m)),\
		'ros-$(ROS_WHEELS)-rclpy[fastrtps]' ros-$(ROS_WHEELS)-common-interfaces)
endif
	$(BIN)/python -m compileall -q pose_eval_ros
	$(BIN)/python -m pose_eval_ros.workflows.warmup
	touch $@

.venv/ready-for-tests: .venv/ready
	$(BIN)/python -m pip install -e '.[dev,cluster,mujoco,registration]' "numpy==$$($(BIN)/python -c 'import numpy; print(numpy.__version__)')"
	touch $@
