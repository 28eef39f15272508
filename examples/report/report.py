#!/usr/bin/env python3
"""Show how a farm's tasks were spread over the nodes, and which of them failed."""

import argparse
import collections
import datetime
import json
import subprocess
import sys


def muster(*args):
    """Return a command's JSON. If it fails it has said why, so only its status is passed on."""
    result = subprocess.run(["muster", *args, "--json"], stdout=subprocess.PIPE)
    if result.returncode != 0:
        sys.exit(result.returncode)
    return json.loads(result.stdout)


def seconds(instant):
    """Read a time in UTC. It may have nanoseconds, which strptime does not take."""
    whole, _, fraction = instant.rstrip("Z").partition(".")
    moment = datetime.datetime.strptime(whole + "+0000", "%Y-%m-%dT%H:%M:%S%z")
    return moment.timestamp() + float("0." + fraction)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", help="the farm's id, in the cluster of $MUSTER_DIR or the default one")
    tasks = muster("ps", parser.parse_args().job)

    durations = collections.defaultdict(list)
    for task in tasks:
        if "started" in task and "ended" in task:
            durations[task["node"]].append(seconds(task["ended"]) - seconds(task["started"]))
    print(f"{'NODE':16} {'TASKS':>8} {'MEAN':>9} {'LONGEST':>9}")
    for node, times in sorted(durations.items()):
        print(f"{node:16} {len(times):8} {sum(times) / len(times):8.2f}s {max(times):8.2f}s")

    for task in tasks:
        if task["state"] == "failed":
            print(f"task {task['rank']} ({', '.join(task.get('input', []))}) failed with status {task['exit_code']}")


if __name__ == "__main__":
    main()
