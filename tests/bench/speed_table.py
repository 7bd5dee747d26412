"""The speed targets, and the tables of docs/performance.md."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

Json = dict[str, Any]
UNMEASURED = "not measured"

# A CPU kernel's benchmark, and its oracle's.
ORACLES = {
    "`beamform`, disk": ("ultrasound/beamform_disk/1", "ultrasound/beamform_disk_oracle"),
    "`view`, bilinear": ("view/bilinear/table/1600", "view/oracle/bilinear"),
    "`view`, `area`": ("view/area/table/1600", "view/oracle/area"),
    "`window_stats`": ("window_stats/small", "window_stats/small/oracle"),
    "`stereo`, `zncc`": ("stereo/zncc/small", "stereo/zncc/small/oracle"),
    "`stereo`, `sgm`": ("stereo/sgm/small", "stereo/sgm/small/oracle"),
    "`distance`, 24³": ("distance/cpu/24", "distance/oracle/24"),
    "`register`, one iteration": ("register_64x64x35_1_iteration", "register_64x64x35_1_iteration_oracle"),
}


def cpu_benchmarks() -> list[str]:
    names = [name for pair in ORACLES.values() for name in pair] + ["distance/cpu/128"]
    return [f"^{name}/iterations" for name in names]


def number(value: float) -> str:
    """Three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


@dataclass
class Row:
    work: str
    measure: Callable[[], float]
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    peer: str = ""
    limit: str = ""

    def line(self) -> str:
        target = f"≤ {number(self.at_most)}" if self.at_most is not None else ""
        target = f"≥ {number(self.at_least)}" if self.at_least is not None else target
        try:
            value = self.measure()
        except (KeyError, TypeError, ValueError):
            return f"| {self.work} | {UNMEASURED} | {target} | {self.peer} | {self.limit} |"
        missed = (self.at_most is not None and value > self.at_most) or (
            self.at_least is not None and value < self.at_least
        )
        measured = f"{number(value)}{self.unit}"
        measured = f"**{measured}, missed**" if missed else measured
        return f"| {self.work} | {measured} | {target} | {self.peer} | {self.limit} |"


class Figures:
    """Deferred look-ups in a run's JSON, so that a missing figure costs one row."""

    def __init__(self, results: Json) -> None:
        self.results = results

    def at(self, *path: str, scale: float = 1) -> Callable[[], float]:
        def look_up() -> float:
            node: Any = self.results
            for key in path:
                node = node[key]
            return float(node) * scale

        return look_up

    def ratio(self, top: Callable[[], float], bottom: Callable[[], float], scale: float = 1) -> Callable[[], float]:
        return lambda: scale * top() / bottom()

    def rate(self, run: str) -> Callable[[], float]:
        return self.at("daemon", run, "jobs_per_second")

    def latency(self, run: str, quantile: str = "p50") -> Callable[[], float]:
        return self.at("daemon", run, "latency_us", quantile)

    def us(self, benchmark: str) -> Callable[[], float]:
        return self.at("kernels", benchmark, "us")

    def limit(self, name: str) -> float:
        return float(self.results["limits"].get(name, float("nan")))

    def link_allows(self, up: int, down: int) -> str:
        seconds = max(up / self.limit("up"), down / self.limit("down"), min(up, down) / self.limit("both_8MiB"))
        return f"link: {number(1 / seconds)}/s"

    def memory_takes(self, moved: int) -> str:
        return f"memory: {number(1e6 * moved / self.limit('memory'))} µs"

    def peer(self, benchmark: str, *earlier: str) -> str:
        """The peer that ran beside us, then those measured earlier."""
        ran = self.results["peers"].get(benchmark)
        return "; ".join(
            ([f"{ran['peer']}: {number(ran['us'])} µs"] if ran else []) + [f"{text} µs†" for text in earlier]
        )

    def cpu_percent(self, run: str) -> float:
        return float(sum(self.results["daemon"][run]["cpu_percent"].values()))

    def share_spread(self, run: str) -> float:
        jobs = [producer["jobs"] for producer in self.results["daemon"][run]["producers"]]
        return float(100 * max(abs(count * len(jobs) / sum(jobs) - 1) for count in jobs))

    def slowest_view_us(self, width: int) -> float:
        latencies = self.results["daemon"]["view"]["latency_us"]
        return float(max(one["p50"] for name, one in latencies.items() if re.fullmatch(f"level/{width}/[0-9.]+", name)))


def transport_rows(f: Figures) -> Iterator[Row]:
    for size in ("1MiB", "8MiB"):
        share = f.ratio(f.at("daemon", f"copy_{size}", "bytes_per_second", "up"), f.at("limits", f"both_{size}"), 100)
        link = f"link: {number(f.limit(f'both_{size}') / 1e9)} GB/s each way"
        yield Row(f"`copy`, {size[0]} MiB frames, share of the link", share, "%", at_least=90, limit=link)
    yield Row("`copy`, one 4 KiB frame at a time, p50", f.latency("copy_4KiB_alone"), " µs", 55)
    yield Row("The same with `spin`", f.latency("copy_4KiB_spin"), " µs", 18)
    yield Row("Disk, streaming", f.rate("disk"), "/s", at_least=200_000, limit=f.link_allows(85_504, 63_001))
    overlap = f.at("daemon", "disk_timed", "overlap", "batches_with_all_three", scale=100)
    yield Row("Disk, batches computed during an upload and a download", overlap, "%")
    yield Row("Disk, one frame at a time, p50", f.latency("disk_alone"), " µs", 100)
    yield Row("The same, p99", f.latency("disk_alone", "p99"), " µs", 150)
    yield Row("The same with `spin`, p50", f.latency("disk_spin"), " µs", 50)
    yield Row("Disk at 60 a second, p50", f.latency("disk_60Hz"), " µs")
    for work, run in (("Disk", "disk_60Hz"), ("`copy` of a disk frame", "copy_60Hz")):
        yield Row(f"{work} at 60 a second, CPU of daemon and producer", partial(f.cpu_percent, run), "% of a core", 2)
    yield Row("Clinical, streaming", f.rate("clinical"), "/s", at_least=40_000, limit=f.link_allows(524_288, 131_072))
    link = f.link_allows(11 * 524_288, 131_072)
    yield Row("Clinical, compounding 11 angles", f.rate("clinical_11_angles"), "/s", at_least=4000, limit=link)
    for method in ("sgm", "zncc"):
        link = f.link_allows(6 * 786_432, 4 * 786_432)
        yield Row(f"`stereo` `{method}`, 1024 × 768 colour, streaming", f.rate(f"stereo_{method}"), "/s", limit=link)


def view_rows(f: Figures) -> Iterator[Row]:
    for width in (1600, 1583):
        download = f"link: {number(1e6 * 4 * width * 1200 / f.limit('down'))} µs"
        work = f"`view`, resident 12,000² to {width} × 1200, a new `level` each frame, p50 at the slowest zoom"
        yield Row(work, partial(f.slowest_view_us, width), " µs", 600, limit=download)
    paced = f.at("daemon", "view", "latency_us", "level/1600/0.133/at_60_hz", "p50")
    yield Row("`view` to 1600 × 1200 at zoom 0.133, 60 a second, p50", paced, " µs")
    cpu = ("daemon", "view", "cpu_percent")
    yield Row("The same, CPU of daemon and producer", f.at(*cpu, "at_60_hz", "both"), "% of a core", 2)
    yield Row(
        "The same pair when the producer only sleeps and wakes at that rate",
        f.at(*cpu, "sleep_only", "both"),
        "% of a core",
    )
    yield Row("The same channel, idle", f.at(*cpu, "idle", "both"), "% of a core", 0)


def sharing_rows(f: Figures) -> Iterator[Row]:
    work = "Disk at 1,000 a second, `high`, while `low` saturates `distance` 256³, p99"
    yield Row(work, f.latency("disk_high", "p99"), " µs", 500)
    yield Row("`copy` of 2 MiB at 300 a second in its place, p99", f.latency("copy_2MiB_high", "p99"), " µs")
    yield Row("That `low` producer", f.rate("distance_low"), "/s", limit=f.link_allows(256**3, 4 * 256**3))
    for count in (8, 64):
        run = f"disk_{count}_producers"
        yield Row(
            f"Disk, {count} producers, against one's rate", f.ratio(f.rate(run), f.rate("disk"), 100), "%", at_least=90
        )
        yield Row("The share furthest from equal", partial(f.share_spread, run), "%", 10)
    service = ("daemon", "service")
    yield Row("Connect, open disk, first result, p50", f.at(*service, "first_result_ms", "p50"), " ms", 25)
    work = "Disk at 1,000 a second while 512 MiB channels open and close, p99"
    yield Row(work, f.at(*service, "churn", "latency_us", "p99"), " µs", 1000)
    yield Row("The same, maximum", f.at(*service, "churn", "latency_us", "max"), " µs", 1000)
    yield Row("The same, frames that found no slot", f.at(*service, "churn", "lost"), "", 0)
    yield Row(
        "From restarting a killed daemon to the next result, maximum", f.at(*service, "restart_ms", "max"), " ms", 1000
    )


def kernel_rows(f: Figures) -> Iterator[Row]:
    def timed(work: str, benchmark: str, target: float, moved: int, *earlier: str) -> Row:
        return Row(work, f.us(benchmark), " µs", target, peer=f.peer(benchmark, *earlier), limit=f.memory_takes(moved))

    for frames, target, ffdas in ((1, 15, 36), (32, 40, 199), (128, 130, 661)):
        work = f"`beamform`, disk, batch of {frames}"
        yield timed(
            work, f"ultrasound/beamform_disk/{frames}", target, frames * 8 * (128 * 334 + 251**2), f"ffdas: {ffdas}"
        )
    for array in ("disk", "convex", "phased", "matrix"):
        pairs = f.at("kernels", f"ultrasound/beamform_{array}/32", "pairs_per_second", scale=1e-12)
        yield Row(f"`beamform`, {array}, batch of 32, pixel-element pairs", pairs, " × 10¹²/s")
    pixels = 1024 * 768
    for radius in (4, 15):
        yield timed(
            f"`window_stats`, a 1024 × 768 pair, radius {radius}", f"window_stats/radius_{radius}", 30, 2 * 11 * pixels
        )
    yield timed("`stereo` `zncc`, 1024 × 768 × 128, radius 4", "stereo/zncc/radius_4", 500, 10 * pixels)
    for paths, target, libsgm in ((4, 700, "1,461"), (8, 1000, "1,997")):
        yield timed(
            f"`stereo` `sgm`, {paths} paths", f"stereo/sgm/paths_{paths}", target, 10 * pixels, f"libSGM: {libsgm}"
        )
    for side, target in ((128, 180), (256, 680), (512, 3800)):
        for name, words in (("blobs", ""), ("unequal_spacing", ", unequal spacing")):
            yield timed(f"`distance`, signed blobs, {side}³{words}", f"distance/{name}/{side}", target, 5 * side**3)
    for name, words in (("one_voxel", "one voxel"), ("noise", "noise")):
        slowdown = f.ratio(f.us(f"distance/{name}/256"), f.us("distance/blobs/256"))
        yield Row(f"`distance`, 256³ of {words}, against blobs", slowdown, "×", 2)
    yield timed(
        "`register`, rigid, 64 × 64 × 35, 5 iterations", "register_rigid_64x64x35_5_iterations", 200, 8 * 64 * 64 * 35
    )
    yield timed("`register`, affine, 128³, the whole pyramid", "register_affine_128", 1500, 8 * 128**3)
    for width in (1600, 1583):
        picture = width * 1200
        yield timed(
            f"`view`, to {width} × 1200, random colours, bilinear at zoom 1",
            f"view/bilinear/noise/{width}",
            15,
            6 * picture,
        )
        seen = round(2 * min(12_000, width / 0.133) * 1200 / 0.133)
        yield timed(
            f"`view`, to {width} × 1200, random colours, `area` at zoom 0.133",
            f"view/area/noise/{width}",
            250,
            seen + 4 * picture,
        )


def cpu_rows(f: Figures) -> Iterator[Row]:
    yield Row("Disk through the daemon, streaming", f.rate("disk"), "/s", at_least=200)
    yield Row("Disk through the daemon, one frame at a time, p50", f.latency("disk_alone"), " µs")
    for work, (ours, oracle) in ORACLES.items():
        yield Row(f"{work}, against its single-threaded oracle", f.ratio(f.us(oracle), f.us(ours)), "×", at_least=8)
    if "distance/cpu/128" in f.results["peers"]:
        speed_up = f.ratio(f.at("peers", "distance/cpu/128", "us"), f.us("distance/cpu/128"))
        yield Row(
            "`distance`, 128³, against `scipy.ndimage`", speed_up, "×", at_least=5, peer=f.peer("distance/cpu/128")
        )


def table(title: str, rows: list[Row]) -> str:
    head = [f"| {title} | Measured | Target | Peer | Limit |", "| --- | --- | --- | --- | --- |"]
    return "\n".join(head + [row.line() for row in rows])


def render(results: Json) -> str:
    f = Figures(results)
    device = results["limits"].get("device")
    machine = f"{device} with {results['cores']} CPU cores, {results['date']}; the run took {results['seconds']} s."
    if results["backend"] == "cpu":
        return f"{machine}\n\n{table('CPU backend', list(cpu_rows(f)))}"
    rates = {name: number(f.limit(name) / 1e9) for name in ("up", "down", "memory")}
    limits = "The link moved {up} GB/s up and {down} down, and device memory {memory} GB/s.".format(**rates)
    daemon = table("Through the daemon", [*transport_rows(f), *view_rows(f), *sharing_rows(f)])
    return f"{machine}\n{limits}\n\n{daemon}\n\n{table('Kernels, data on the device', list(kernel_rows(f)))}"


def replace_in(page: str, backend: str, tables: str) -> str:
    """The page, with the part between the backend's two markers replaced."""
    start, end = f"<!-- {backend} figures -->\n", f"\n<!-- end of {backend} figures -->"
    return page[: page.index(start) + len(start)] + tables + page[page.index(end) :]
