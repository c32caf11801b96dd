"""Usage: check_trace.py TRACE STATS"""

import itertools
import json
import sys
from pathlib import Path

events = json.loads(Path(sys.argv[1]).read_text())["traceEvents"]
entries = [json.loads(line) for line in Path(sys.argv[2]).read_text().splitlines()]
slices = sorted((event for event in events if event["ph"] == "X"), key=lambda event: (event["tid"], event["ts"]))
names = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}

assert len(slices) == sum(1 + len(entry["spans"]) for entry in entries)
assert {"entry", "compute", "transfer", "lost", "retry"} <= {event["cat"] for event in slices}
assert {names[event["pid"]] for event in slices if event["cat"] != "entry"} == {
    machine["name"] for entry in entries for machine in entry["machines"]
}
# Perfetto drops slices that overlap on one thread.
for before, after in itertools.pairwise(slices):
    assert before["tid"] != after["tid"] or before["ts"] + before["dur"] <= after["ts"]
# A worker returns its changes in the lane of a task that has just ended.
assert {event["tid"] for event in slices} == {event["tid"] for event in slices if event["cat"] != "transfer"}
