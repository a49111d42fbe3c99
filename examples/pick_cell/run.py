"""Runs the cell, the grasp node and the monitor on loopback, in a ROS domain of their own, and prints the results."""

import argparse
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

HERE = Path(__file__).resolve().parent
# Any of these could take the nodes beyond this machine.
NETWORK_SETTINGS = ("ROS_STATIC_PEERS", "ROS_DISCOVERY_", "ROS_SUPER_", "RMW_IMPLEMENTATION", "CYCLONEDDS_", "FAST")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gated", action="store_true", help="grasp only on poses that the monitor has checked")
    parser.add_argument("--picks", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0, help="decides where the objects stand, and the faults")
    parser.add_argument("--speed", type=float, default=2.0, help="simulated seconds per second, at most")
    parser.add_argument("--patience", type=float, default=2.0, help="simulated seconds until a pick is called off")
    parser.add_argument("--hide-markers", action="store_true", help="the gripper hides an object from the mocap")
    parser.add_argument("--record", action="store_true", help="also record a bag, in the results folder")
    parser.add_argument("--config", type=Path, default=HERE / "config.yaml")
    parser.add_argument("--out", type=Path, default=Path("results", time.strftime("pick_cell_%Y%m%d_%H%M%S")))
    options = parser.parse_args()
    if min(options.picks, options.speed, options.patience) <= 0 or options.seed < 0:
        parser.error("--picks, --speed and --patience must be above 0, and --seed at least 0")
    if options.out.exists():
        parser.error(f"{options.out} exists. Give a new folder as --out")
    for module, remedy in ("mujoco", "Run `pip install mujoco`"), ("rclpy", "Source ROS 2, or run `make setup`"):
        if find_spec(module) is None:
            parser.error(f"{module} cannot be imported. {remedy}")
    return options


def private_environment(stack: ExitStack) -> dict[str, str]:
    """The environment for an unused domain. DDS gives each domain 250 ports, and the last one serves as its lock."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(NETWORK_SETTINGS)}
    environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if environment.get("ROS_DISTRO") == "humble":
        environment["ROS_LOCALHOST_ONLY"] = "1"
    for domain in range(100, 50, -1):
        lock = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        try:
            lock.bind(("127.0.0.1", 7400 + 250 * domain + 249))
            with socket.socket(type=socket.SOCK_DGRAM) as first_participant:
                first_participant.bind(("127.0.0.1", 7400 + 250 * domain + 10))
        except OSError:
            lock.close()
        else:
            return environment | {"ROS_DOMAIN_ID": str(domain)}
    sys.exit("ROS domains 51 to 100 are all in use on this machine. Stop some nodes.")


def parameters(**values: object) -> list[str]:
    return ["--ros-args", *(word for name, value in values.items() for word in ("-p", f"{name}:={json.dumps(value)}"))]


def stop(process: subprocess.Popen) -> None:
    process.terminate()
    process.wait()


def run_nodes(options: argparse.Namespace, log: Path) -> bool:
    """Runs until the last pick, a signal, or the end of any node. Returns whether all went well."""
    monitor = ["-m", "pose_eval_ros", "monitor", "-c", options.config, "--out", options.out / "monitor"]
    monitor += ["--record", options.out / "bag"] if options.record else []
    cell = {"picks": options.picks, "seed": options.seed, "speed": options.speed, "patience_s": options.patience}
    commands = [
        [*monitor, *parameters(use_sim_time=True)],
        [HERE / "grasp.py", *parameters(gated=options.gated)],
        [HERE / "cell.py", *parameters(**cell, hide_markers=options.hide_markers, log=str(log))],
    ]
    signals: list[int] = []
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda number, _: signals.append(number))
    with ExitStack() as stack:
        environment, nodes = private_environment(stack), []
        print(f"ROS_DOMAIN_ID={environment['ROS_DOMAIN_ID']}, on this machine only. Ctrl-C stops it.", file=sys.stderr)
        monitor_log = stack.enter_context((options.out / "monitor.log").open("w"))
        for command, stderr in zip(commands, [monitor_log, None, None]):
            # In its own session a node gets no Ctrl-C from the terminal, so the monitor can be stopped last.
            node = subprocess.Popen([sys.executable, *command], env=environment, stderr=stderr, start_new_session=True)
            stack.callback(stop, node)
            nodes.append(node)
        while not signals and all(node.poll() is None for node in nodes):
            time.sleep(0.1)
    if nodes[0].returncode > 0:
        print(*Path(monitor_log.name).read_text().splitlines()[-20:], sep="\n", file=sys.stderr)
    return bool(signals) or not any(node.returncode for node in nodes)


def main() -> None:
    options = parse_arguments()
    options.out.mkdir(parents=True)
    log = options.out / "picks.jsonl"
    log.touch()
    went_well = run_nodes(options, log)
    held = [json.loads(line)["held"] for line in log.read_text().splitlines()]
    counts = f"{held.count(True)} held, {held.count(False)} missed, {held.count(None)} called off"
    print(f"\nBy physics, {'with' if options.gated else 'without'} the gate: {counts}. Each pick is in {log}.")
    sys.exit(0 if went_well else "A node failed. Its message is above.")


if __name__ == "__main__":
    main()
