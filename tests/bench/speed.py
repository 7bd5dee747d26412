"""Measures this machine's limits and every speed target, then writes JSON and a table.

It needs only the standard library, and finds the built programs on PATH. `tools/dev bench` runs it.
"""

import argparse
import contextlib
import datetime
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import speed_table

Json = dict[str, Any]

PIPELINES = Path(__file__).with_name("pipelines.toml")
DISK = "disk --shape 128,334 --dtype int16"
ANGLES = "--set angles_deg=[-10,-8,-6,-4,-2,0,2,4,6,8,10]"

# The arguments of `framering bench` for each figure, by the way that both sides wait.
THROUGH_THE_DAEMON = {
    "block": {
        "copy_1MiB": "copy --shape 1048576",
        "copy_8MiB": "copy --shape 8388608",
        "copy_4KiB_alone": "copy --shape 4096 --depth 1",
        "disk": DISK,
        "disk_timed": f"{DISK} --timing",
        "disk_alone": f"{DISK} --depth 1",
        "disk_60Hz": f"{DISK} --rate 60 --seconds 3",
        "copy_60Hz": "copy --shape 85504 --rate 60 --seconds 2",
        "disk_8_producers": f"{DISK} --producers 8",
        "disk_64_producers": f"{DISK} --producers 64 --depth 128 --seconds 2",
        "clinical": "clinical --shape 128,2048 --dtype int16",
        "clinical_11_angles": f"clinical --shape 11,128,2048 --dtype int16 {ANGLES}",
        "stereo_sgm": "stereo --shape 768,1024,3",
        "stereo_zncc": "stereo --shape 768,1024,3 --set method=zncc",
    },
    "spin": {
        "copy_4KiB_spin": "copy --shape 4096 --depth 1",
        "disk_spin": f"{DISK} --depth 1",
    },
}
# A disk frame is read and written in its slot. The larger frame needs the copy engines, as the background does.
BESIDE_BACKGROUND = {
    "disk_high": f"{DISK} --rate 1000 --seconds 3 --warmup 0.1",
    "copy_2MiB_high": "urgent_copy --shape 2097152 --rate 300 --seconds 2 --warmup 0.1",
}
FAMILIES = ("ultrasound", "view", "stereo", "distance", "registration")


def json_of(command: list[str], **environment: str) -> Json:
    """What the command prints. If it fails, says so and returns nothing, and its rows stay empty."""
    print(" ".join(command), file=sys.stderr, flush=True)
    try:
        done = subprocess.run(
            command, env=os.environ | environment, capture_output=True, text=True, timeout=600, check=True
        )
        result: Json = json.loads(done.stdout)
    except subprocess.CalledProcessError as error:
        print(f"  failed: {error.stderr.strip()}", file=sys.stderr)
        return {}
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        print(f"  failed: {error}", file=sys.stderr)
        return {}
    return result


@contextlib.contextmanager
def daemon(backend: str, wait: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        socket = Path(folder, "control.sock")
        options = {"config": PIPELINES, "socket": socket, "backend": backend, "wait": wait, "parent-pid": os.getpid()}
        with subprocess.Popen(["frameringd", *(f"--{key}={value}" for key, value in options.items())]) as process:
            while not socket.exists() and process.poll() is None:
                time.sleep(0.01)
            try:
                yield socket
            finally:
                process.terminate()


def bench_command(socket: Path, wait: str, arguments: str) -> list[str]:
    seconds = [] if "--seconds" in arguments else ["--seconds", "1"]
    return ["framering", "bench", *arguments.split(), *seconds, "--wait", wait, "--socket", str(socket), "--json"]


def beside_background_load(socket: Path) -> Json:
    load = bench_command(socket, "block", "background --shape 256,256,256 --set threshold=63 --seconds 8")
    with subprocess.Popen(load, stdout=subprocess.PIPE, text=True) as background:
        time.sleep(1)  # Its channel is large, and must be open and saturated first.
        urgent = {name: json_of(bench_command(socket, "block", run)) for name, run in BESIDE_BACKGROUND.items()}
        return urgent | {"distance_low": json.loads(background.communicate()[0] or "{}")}


def through_the_daemon(backend: str) -> Json:
    if backend == "cpu":
        with daemon(backend, "block") as socket:
            return {
                name: json_of(bench_command(socket, "block", THROUGH_THE_DAEMON["block"][name]))
                for name in ("disk", "disk_alone")
            }
    figures: Json = {}
    for wait, runs in THROUGH_THE_DAEMON.items():
        with daemon(backend, wait) as socket:
            figures |= {name: json_of(bench_command(socket, wait, arguments)) for name, arguments in runs.items()}
            if wait == "block":
                figures |= beside_background_load(socket)
    return figures | {"view": json_of(["view_producer"]), "service": json_of(["service_producer", str(PIPELINES)])}


def kernels(backend: str) -> Json:
    """Each benchmark's time in microseconds, and its counters."""
    wanted = "|".join(speed_table.cpu_benchmarks()) if backend == "cpu" else "-oracle|cpu|small"
    figures: Json = {}
    for family in FAMILIES:
        command = [f"{family}_bench", "--benchmark_format=json", f"--benchmark_filter={wanted}"]
        for entry in json_of(command, FRAMERING_BACKEND=backend).get("benchmarks", []):
            microseconds = entry["real_time"] * {"ns": 1e-3, "us": 1, "ms": 1e3, "s": 1e6}[entry["time_unit"]]
            figures[entry["name"].split("/iterations")[0]] = {
                "us": microseconds,
                "pairs_per_second": entry.get("pairs_per_second"),
            }
    return figures


def peers() -> Json:
    figures: Json = {}
    for script in sorted(Path(__file__).parent.glob("*_peers.py")):
        figures |= json_of([sys.executable, str(script)])
    return figures


def measure(backend: str, parts: list[str]) -> Json:
    started = time.monotonic()
    limits = json_of(["limits", "cpu" if backend == "cpu" else "cuda"])
    if backend == "auto":
        backend = "cuda" if limits else "cpu"
        limits = limits or json_of(["limits", "cpu"])
    return {
        "format": 1,
        "date": datetime.date.today().isoformat(),
        "backend": backend,
        "cores": len(os.sched_getaffinity(0)),
        "limits": limits,
        "daemon": through_the_daemon(backend) if "daemon" in parts else {},
        "kernels": kernels(backend) if "kernels" in parts else {},
        "peers": peers() if "peers" in parts else {},
        "seconds": round(time.monotonic() - started),
    }


def main() -> int:
    parts = ["daemon", "kernels", "peers"]
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    parser.add_argument("--backend", choices=["auto", "cuda", "cpu"], default="auto")
    parser.add_argument(
        "--only", choices=parts, action="append", help="measure just this part, and leave the page alone"
    )
    parser.add_argument("--json", type=Path, default=Path("build/bench.json"), help="where to write every figure")
    parser.add_argument(
        "--page", type=Path, default=Path("docs/performance.md"), help="the page whose table to replace"
    )
    parser.add_argument(
        "--load", type=Path, help="take the figures from an earlier run's JSON, such as another machine's"
    )
    arguments = parser.parse_args()

    if arguments.load:
        results = json.loads(arguments.load.read_text())
    else:
        results = measure(arguments.backend, arguments.only or parts)
        arguments.json.write_text(json.dumps(results, indent=1) + "\n")
    table = speed_table.render(results)
    print(table)
    if arguments.only:
        return 0
    if speed_table.UNMEASURED in table:
        print(f"some rows were not measured, so {arguments.page} stays as it was", file=sys.stderr)
        return 1
    arguments.page.write_text(speed_table.replace_in(arguments.page.read_text(), results["backend"], table))
    return 0


if __name__ == "__main__":
    sys.exit(main())
