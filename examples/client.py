#!/usr/bin/env python3
"""Runs a job under fairlog: submits it, waits for its turn, obeys preemptions, and finishes it.

    FAIRLOG_TOKEN=... examples/client.py vision/train --queue main --gpus 4 --seconds 60

It needs only the standard library. `work` stands for the real job.
"""

import argparse
import http.client
import json
import os
import sys
import threading
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]


class Fairlog:
    def __init__(self, server: str, token: str) -> None:
        self.server = server if "://" in server else f"http://{server}"
        self.token = token
        # A proxy would see the token.
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def open(self, path: str, body: Json | None = None) -> Any:
        """Tries until the daemon answers. Every call that this client makes is safe to repeat."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.server + path, data, {"Authorization": f"Bearer {self.token}"})
        while True:
            try:
                return self.opener.open(request, timeout=60)
            except urllib.error.HTTPError as error:
                if error.code not in (429, 503):
                    sys.exit(json.load(error)["detail"])
            except (OSError, http.client.HTTPException) as error:
                print(f"waiting for {self.server}: {error}", file=sys.stderr)
            time.sleep(1)

    def post(self, path: str, body: Json) -> None:
        self.open(path, body).close()

    def watch(self, path: str) -> Iterator[Json]:
        """The workload as it is, and again after each change, also across restarts of the daemon."""
        while True:
            try:
                with self.open(f"{path}?watch=true") as stream:
                    for line in stream:
                        if line.startswith(b"data:") and line.endswith(b"\n"):
                            yield json.loads(line.removeprefix(b"data:"))
            except (OSError, http.client.HTTPException):
                continue


class Job:
    """Work that can be stopped, and keeps what it has done."""

    def __init__(self, seconds: float) -> None:
        self.left = seconds

    def work(self, stop: threading.Event) -> bool:
        """Returns whether it is done."""
        began = time.monotonic()
        stopped = stop.wait(self.left)
        self.left -= time.monotonic() - began
        return not stopped


class Attempt:
    """One admission. When the job ends it says so; when it is stopped it gives the quota back."""

    def __init__(self, fairlog: Fairlog, path: str, workload: Json, job: Job) -> None:
        self.number: int = workload["attempt"]
        self.stop = threading.Event()

        def run() -> None:
            done = job.work(self.stop)
            # With the uid and the attempt, a late call cannot touch a later run.
            fairlog.post(f"{path}/{'finish' if done else 'release'}", {"uid": workload["uid"], "attempt": self.number})

        self.thread = threading.Thread(target=run, daemon=True)
        self.thread.start()

    def end(self) -> None:
        self.stop.set()
        self.thread.join()


def run(fairlog: Fairlog, submission: Json, job: Job) -> bool:
    """Returns whether the job was done."""
    path = f"/v1/workloads/{submission['namespace']}/{submission['name']}"
    fairlog.post("/v1/workloads", submission)
    attempt: Attempt | None = None
    for workload in fairlog.watch(path):
        if attempt and (workload["phase"], workload["attempt"]) != ("Admitted", attempt.number):
            if workload["phase"] != "Finished":
                print(f"attempt {attempt.number} must stop by {workload.get('stopBy', 'now')}", flush=True)
            attempt.end()
            attempt = None
        if workload["phase"] == "Finished" or workload["uid"] != submission["uid"]:
            break
        if "withheld" in workload:
            print(f"waiting, because {workload['withheld']}", file=sys.stderr, flush=True)
        if workload["phase"] == "Admitted" and not attempt:
            flavors = workload["admission"]["podSets"][0]["flavors"]
            print(f"attempt {workload['attempt']} runs on {', '.join(sorted(set(flavors.values())))}", flush=True)
            attempt = Attempt(fairlog, path, workload, job)
    return job.left <= 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workload", help="NAMESPACE/NAME")
    parser.add_argument("--queue", required=True)
    parser.add_argument("--gpus", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=10)
    arguments = parser.parse_args()
    if "FAIRLOG_TOKEN" not in os.environ:
        parser.error("set FAIRLOG_TOKEN to the daemon's token")
    namespace, _, name = arguments.workload.rpartition("/")
    submission = {
        "namespace": namespace or "default",
        "name": name,
        "uid": str(uuid.uuid4()),
        "queue": arguments.queue,
        "podSets": [{"requests": {"nvidia.com/gpu": arguments.gpus}}],
    }
    fairlog = Fairlog(os.environ.get("FAIRLOG_SERVER", "127.0.0.1:7420"), os.environ["FAIRLOG_TOKEN"])
    try:
        done = run(fairlog, submission, Job(arguments.seconds))
    except KeyboardInterrupt:
        path = f"/v1/workloads/{submission['namespace']}/{name}/finish"
        fairlog.post(path, {"uid": submission["uid"], "outcome": "Failed"})
        return 130
    print("done" if done else "somebody else ended the workload")
    return 0 if done else 1


if __name__ == "__main__":
    sys.exit(main())
