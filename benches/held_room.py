"""Prints one row of the table "Held room and backfill" in docs/performance.md.

Usage: fairlog simulate TRACE ... --events -o json | python3 benches/held_room.py RESOURCE CAPACITY LARGE

The trace must have one resource with quota, on one flavor. A job is large if it asks for at least LARGE of it.
"""

import json
import sys
from collections import Counter
from datetime import datetime


def waits_in_words(hours: list[float]) -> str:
    ordered = sorted(hours)
    return f"{ordered[len(ordered) // 2]:.1f} / {ordered[len(ordered) * 95 // 100]:.1f} / {ordered[-1]:.0f}"


def main(resource: str, capacity: int, large: int) -> None:
    size: dict[str, int] = {}
    submitted_at: dict[str, float] = {}
    holders: set[str] = set()
    waiting_sizes: Counter[int] = Counter()
    first_waits: dict[bool, list[float]] = {False: [], True: []}
    used = backfills = 0
    used_hours = idle_held_hours = 0.0
    first: float | None = None
    now = 0.0

    for line in sys.stdin:
        event = json.loads(line)
        if "workload" not in event:
            continue
        time = datetime.fromisoformat(event["time"]).timestamp() / 3600
        if first is None:
            first = now = time
        used_hours += used * (time - now)
        # Room in which a waiting job would fit lies idle only because it is held.
        if time > now and any(count > 0 and amount <= capacity - used for amount, count in waiting_sizes.items()):
            idle_held_hours += (capacity - used) * (time - now)
        now = time

        name = event["workload"]
        if event["type"] == "WorkloadSubmitted":
            size[name] = int(event["podSets"][0]["requests"][resource])
            submitted_at[name] = time
            waiting_sizes[size[name]] += 1
        elif event["type"] == "WorkloadAdmitted":
            holders.add(name)
            used += size[name]
            waiting_sizes[size[name]] -= 1
            backfills += "backfill" in event["evidence"]
            if event["attempt"] == 1:
                first_waits[size[name] >= large].append(time - submitted_at[name])
        elif event["type"] in ("WorkloadReleased", "WorkloadFinished") and name in holders:
            holders.remove(name)
            used -= size[name]
            waiting_sizes[size[name]] += event["type"] == "WorkloadReleased"

    use = used_hours / (capacity * (now - (first or 0.0)))
    small_waits, large_waits = (waits_in_words(first_waits[is_large]) for is_large in (False, True))
    print(f"| {use:.1%} | {small_waits} | {large_waits} | {idle_held_hours:,.0f} | {backfills:,} |")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
