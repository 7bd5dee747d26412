"""Every speed target, as the rows of the tables in docs/performance.md. Absolute targets are for an H100 or H200."""

from collections.abc import Callable, Iterator

from figures import Figures, Row, greatest, number, ratio

FAMILIES = ("ultrasound", "image", "formula", "stereo", "distance", "registration", "view")
DISK_BYTES = (128 * 334 * 2, 251**2)
CLINICAL_BYTES = (128 * 2048 * 2, 256 * 512)


def link_rate(f: Figures, up: int, down: int) -> float:
    """The jobs a second that the link allows, for so many bytes each way."""
    pairs = ((up, "up"), (down, "down"), (min(up, down), "both_8MiB"))
    return 1 / greatest(ratio(moved, f.at("limits", limit)) for moved, limit in pairs)


def link_allows(f: Figures, up: int, down: int) -> str:
    return f"the link allows {number(link_rate(f, up, down))}/s"


def paced(f: Figures, work: str, name: str) -> Row:
    """A median, with its tail beside it."""
    return Row(f"{work}, p50", f.at("live", name, "p50"), " µs").beside(f"p99 {number(f.at('live', name, 'p99'))} µs")


def live_rows(f: Figures) -> Iterator[Row]:
    warm = f.at("live", "disk@0", "p50")
    yield Row("Disk, back to back, p50", warm, " µs").at_most(35)
    yield Row("Disk, back to back, p99", f.at("live", "disk@0", "p99"), " µs").at_most(150)
    for rate in (30, 60, 1000):
        work = f"Disk at {rate:,} a second"
        row = Row(f"{work}, p50", f.at("live", f"disk@{rate}", "p50"), " µs")
        row.at_most(50).at_most(1.25 * warm, "1.25 × back to back")
        yield row.beside(f"unarmed {number(f.at('live', 'disk_unarmed@60', 'p50'))} µs") if rate == 60 else row
        yield Row(f"{work}, p99", f.at("live", f"disk@{rate}", "p99"), " µs").at_most(90)
    others = {
        "clinical": "Clinical",
        "view": "`view` of a 1024² input to 800 × 600",
        "window_stats": "`window_stats` of 1024 × 768",
        "register": "`register` of 64 × 64 × 35",
    }
    for name, work in others.items():
        warm = f.at("live", f"{name}@0", "p50")
        row = paced(f, f"{work} at 60 a second", f"{name}@60").beside(f"back to back {number(warm)} µs")
        yield row.at_most(1.25 * warm, "1.25 × back to back") if name == "clinical" else row
    yield paced(f, "`copy` of 4 KiB, back to back", "copy_4KiB@0").at_most(55)
    for name, work, bound in (("copy_4KiB", "`copy` of 4 KiB", 18), ("disk", "Disk", 50)):
        yield Row(f"{work}, back to back with `spin`, p50", f.at("spin", name, "latency_us", "p50"), " µs").at_most(
            bound
        )
    for rate in (60, 10_000):
        row = Row(f"Disk at {rate:,} a second, CPU", f.at("live", f"disk@{rate}", "cpu_percent"), "%")
        row.at_most(f.at("live", f"disk_unarmed@{rate}", "cpu_percent") / 2, "half of unarmed")
        yield row.at_most(2) if rate == 60 else row
    yield Row("`copy` of 85 KB at 60 a second, CPU", f.at("live", "copy_disk@60", "cpu_percent"), "%").at_most(2)


def stream_rows(f: Figures) -> Iterator[Row]:
    def streamed(work: str, name: str, up: int, down: int) -> Row:
        return Row(work, f.at("streams", name, "jobs_per_second"), "/s").beside(link_allows(f, up, down))

    disk = streamed("Disk, 1,024 slots", "disk", *DISK_BYTES)
    yield disk.at_least(200_000)
    default, ample = (f.at("live", f"disk_streaming/{slots}", "jobs_per_second") for slots in (0, 1024))
    share = 100 * ratio(default, greatest([default, ample, disk.value]))
    yield Row("Disk, the default slots, share of the best rate", share, "%").at_least(80).beside(f"{number(default)}/s")
    overlap = 100 * f.at("streams", "disk_timed", "overlap", "batches_with_all_three")
    yield Row("Disk, batches that compute during an upload and a download", overlap, "%")
    up, down = CLINICAL_BYTES
    yield streamed("Clinical", "clinical", up, down).at_least(40_000)
    yield streamed("Clinical, compounding 11 angles", "clinical_11_angles", 11 * up, down).at_least(4000)
    upload = f"the upload takes {number(1e6 * ratio(75 * 128 * 1664 * 2, f.at('limits', 'up')))} µs"
    alone = f.at("streams", "compound_alone", "latency_us", "p50")
    yield Row("Compound, RF to B-mode, one frame at a time, p50", alone, " µs").at_most(1100).beside(upload)
    camera = f.at("streams", "camera", "jobs_per_second")
    share = 100 * ratio(camera, link_rate(f, 3000 * 6144, 1024 * 750 * 6))
    yield Row("Camera, share of what the link allows", share, "%").at_least(90).beside(f"{number(camera)}/s")
    for method in ("sgm", "zncc"):
        yield streamed(f"`stereo` `{method}`, a 1024 × 768 colour pair", f"stereo_{method}", 6 * 786_432, 4 * 786_432)
    for size in (1, 8):
        link = f.at("limits", f"both_{size}MiB")
        share = 100 * ratio(f.at("streams", f"copy_{size}MiB", "bytes_per_second", "up"), link)
        row = Row(f"`copy` of {size} MiB, share of the link", share, "%")
        yield row.at_least(90).beside(f"the link moves {number(link / 1e9)} GB/s each way")


def sharing_rows(f: Figures) -> Iterator[Row]:
    for heavy, words, high_bound in (("wall_filter", "Filter", 155), ("beamform", "Volume", 272)):
        name, work = f"disk_normal+{heavy}", f"Disk at 1,000 a second beside {words}"
        median = f"p50 {number(f.at('live', name, 'p50'))} µs"
        yield Row(f"{work}, p99", f.at("live", name, "p99"), " µs").at_most(500).beside(median)
        yield Row(f"{work}, frames lost", f.at("live", name, "lost"), "").at_most(0)
        kept = Row(f"{words} beside that, share of its own rate", f.at("live", name, "neighbour_keeps_percent"), "%")
        yield kept.at_least(85).beside(f"alone {number(f.at('live', name, 'neighbour_rate'))}/s")
        yield Row(f"{work}, as `high`, p99", f.at("live", f"disk+{heavy}", "p99"), " µs").at_most(high_bound)
    beside = "as `high` beside a `low` `distance` of 256³, p99"
    yield Row(f"Disk at 1,000 a second {beside}", f.at("priorities", "disk", "latency_us", "p99"), " µs").at_most(500)
    yield Row(f"`copy` of 2 MiB at 300 a second {beside}", f.at("priorities", "copy_2MiB", "latency_us", "p99"), " µs")
    low = Row("A `low` `distance` of 256³ beside those", f.at("priorities", "background", "jobs_per_second"), "/s")
    yield low.beside(link_allows(f, 256**3, 4 * 256**3))
    for count in (8, 64):
        name, work = f"disk_{count}_producers", f"Disk from {count} producers"
        share = 100 * ratio(f.at("streams", name, "jobs_per_second"), f.at("streams", "disk", "jobs_per_second"))
        yield Row(f"{work}, against one producer's rate", share, "%").at_least(90)
        shares = [producer["share"] for producer in f.of("streams").get(name, {}).get("producers", [])]
        spread = 100 * greatest(abs(share * count - 1) for share in shares)
        yield Row(f"{work}, the share furthest from equal", spread, "%").at_most(10)
    work = "Disk at 1,000 a second as `high` while 512 MiB channels open and close"
    yield Row(f"{work}, p99", f.at("service", "churn", "latency_us", "p99"), " µs").at_most(1000)
    yield Row(f"{work}, maximum", f.at("service", "churn", "latency_us", "max"), " µs").at_most(1500)
    yield Row(f"{work}, frames lost", f.at("service", "churn", "lost"), "").at_most(0)
    yield Row("From connecting to Disk's first result, p50", f.at("service", "first_result_ms", "p50"), " ms").at_most(
        25
    )
    restart = f.at("service", "restart_ms", "max")
    yield Row("From restarting a killed daemon to the next result, maximum", restart, " ms").at_most(1000)


def viewer_rows(f: Figures) -> Iterator[Row]:
    for width in (1600, 1583):
        zooms = (0.02, 0.05, 0.1, 0.133, 0.3, 0.9, 1, 8)
        slowest = greatest(f.at("viewer", f"level/{width}/{zoom}", "p50") for zoom in zooms)
        row = Row(f"Viewer, {width} × 1200, back to back, p50 at the slowest zoom", slowest, " µs").at_most(600)
        yield row.beside(f"the download takes {number(1e6 * ratio(4 * width * 1200, f.at('limits', 'down')))} µs")
    yield Row("Viewer, turned by 30°, back to back, p50", f.at("viewer", "turned", "p50"), " µs")
    yield Row("Viewer at 60 a second, p50", f.at("viewer", "at_60_hz", "latency_us", "p50"), " µs")
    waking = f"waking alone takes {number(f.at('viewer', 'sleep_only_cpu_percent'))}%"
    yield Row("Viewer at 60 a second, CPU", f.at("viewer", "at_60_hz", "cpu_percent"), "%").at_most(2).beside(waking)
    yield Row("Viewer, idle, CPU", f.at("viewer", "idle_cpu_percent"), "%").at_most(0)
    yield Row("Viewer, from replacing a 512² tile to its picture, p50", f.at("viewer", "new_tile", "p50"), " µs")
    yield Row("Viewer, opening and uploading its image", f.at("viewer", "open_ms"), " ms")


def device_rows(f: Figures) -> Iterator[Row]:
    def on_host(name: str) -> str:
        return f"through host memory {number(f.at('device', name, 'host_us'))} µs"

    for name, work in (("distance/256", "`distance` of 256³"), ("view/3840x2160", "Viewer, 3840 × 2160 at zoom 0.35")):
        row = Row(f"{work}, with its frames on the device, p50", f.at("device", name, "device_us"), " µs")
        yield row.at_most(f.at("device", name, "kernel_us") + 60, "the kernel + 60").beside(on_host(name))
    for side in (256, 128, 96, 64, 32):
        name = f"tensor/{side}"
        row = Row(f"A PyTorch tensor of {side}³ in, its `distance` back, p50", f.at("device", name, "device_us"), " µs")
        row.beside(on_host(name))
        yield row.faster(3, {"host memory": f.at("device", name, "host_us")}) if side == 256 else row
    work = "Viewer with its image on the device, after a restart"
    uploaded, host_uploaded = (
        1e-6 * f.at("device", "restart", f"{place}_upload_bytes") for place in ("device", "host")
    )
    yield Row(f"{work}, uploaded", uploaded, " MB").at_most(0).beside(f"from host memory {number(host_uploaded)} MB")
    first_us = f.at("device", "restart", "device_us")
    yield Row(f"{work}, from resuming to the first frame", first_us, " µs").beside(on_host("restart"))


def timed(f: Figures, work: str, family: str, name: str) -> Row:
    peers = (f"{peer} {number(us)} µs" for peer, us in f.peers(name).items())
    return Row(work, f.at(family, name, "us"), " µs").beside(*peers)


def memory_takes(f: Figures, moved: float) -> str:
    return f"memory {number(1e6 * ratio(moved, f.at('limits', 'memory')))} µs"


def ultrasound_rows(f: Figures) -> Iterator[Row]:
    def row(work: str, name: str, times: float = 0, rival: str = "ffdas") -> Row:
        """Without its closest rival, the other peers would flatter it."""
        made, peers = timed(f, work, "ultrasound", f"ultrasound/{name}"), f.peers(f"ultrasound/{name}")
        return made.faster(times, peers if rival in peers else {}) if times else made

    yield row("`beamform`, Disk, one frame", "beamform_disk/1").at_most(15)
    yield row("`beamform`, Disk, 32 frames", "beamform_disk/32", 8).at_most(40)
    yield row("`beamform`, Disk, 128 frames", "beamform_disk/128").at_most(130)
    yield row("`beamform`, Clinical", "beamform_clinical/1", 10)
    yield row("`beamform`, Clinical with `cubic`, `hann` and `directivity`", "beamform_clinical_finest/1").at_most(25)
    yield row("`beamform`, Compound", "beamform_75_angles/1", 10)
    yield row("`beamform`, 32 × 32 elements of 1,024 samples to 96 × 96 × 160, f-number 1", "beamform_volume/1", 5)
    yield row("`beamform`, 200 frames of 5 angles, 128 × 256 to 128²", "beamform_5_angles/200", 10, "mach")
    for array in ("disk", "convex", "phased", "matrix"):
        pairs = 1e-12 * f.at("ultrasound", f"ultrasound/beamform_{array}/32", "pairs_per_second")
        probe = "Disk" if array == "disk" else f"a {array} array"
        yield Row(f"`beamform`, {probe}, 32 frames, pairs of pixel and element", pairs, " × 10¹²/s")
    for frames, rank in ((32, 3), (200, 20), (500, 50)):
        work, name = f"`wall_filter` `svd`, {frames} frames of 128², rank {rank}", f"wall_filter_{frames}_frames"
        usual = row(f"{work}, tissue 40 dB above blood", f"{name}_40_db/1", 0 if frames == 32 else 2, "PyTorch")
        yield usual.at_most(100) if frames == 32 else usual
        yield row(f"{work}, tissue 80 dB above blood", f"{name}_80_db/1")


def image_rows(f: Figures) -> Iterator[Row]:
    def row(work: str, name: str, ceiling_share: float = 0, times: float = 0, family: str = "image") -> Row:
        made, peers = timed(f, work, family, name), f.peers(name)
        if ceiling_share:
            least_us = ratio(made.value * f.at(family, name, "GB/s") * 1e9, f.at("limits", "memory"))
            made.at_most(least_us / ceiling_share, f"{ceiling_share:.0%} of the memory's rate")
        if times:
            made.faster(times, {peer: us for peer, us in peers.items() if peer != "NPP"})
        return made.faster(1, {"NPP": peers["NPP"]}) if "NPP" in peers else made

    flat_field = "`formula`, `clip((image - dark) / flat * gain, 0, 4095)`, uint16 with float32 tables"
    yield row(flat_field, "formula_pass/flat_field", 0.75, family="formula")
    for work, name, bound in (("a new one", "new", 150), ("one seen before", "seen_before", 10)):
        yield Row(f"`formula`, opening {work}", 1e-3 * f.at("formula", f"formula_open/{name}", "us"), " ms").at_most(
            bound
        )
    for name, words in {
        "unpack/Mono12p": "`Mono12p`",
        "unpack/YUYV": "`YUYV`",
        "demosaic/uint8": "uint8",
        "demosaic/uint16": "uint16",
        "convert/uint16_to_uint8": "uint16 to uint8",
        "convert/uint16_to_float32": "uint16 to float32",
        "convert/rgb_to_gray": "RGB to grey",
        "crop/uint16": "uint16 to 4000 × 2900",
        "overlay/doppler": "float32 over uint8, with a threshold",
    }.items():
        yield row(f"`{name.split('/')[0]}`, {words}", name, 0.6)
    yield row("`blur`, σ = 2, float32", "blur/sigma_2", times=10)  # noqa: RUF001
    for radius in (1, 2):
        yield row(f"`median`, radius {radius}, uint16", f"median/radius_{radius}", times=8)
    yield row("`statistics`, 4,096 bins, uint16", "statistics/histogram", times=10)
    yield row("`resample`, `area` to a quarter, float32", "resample/area", times=3)
    yield row("`resample`, `linear` through a map, float32", "resample/map", times=1.5)


def other_kernel_rows(f: Figures) -> Iterator[Row]:
    for radius, bound in ((4, 13), (15, 30)):
        row = timed(f, f"`window_stats`, a 1024 × 768 pair, radius {radius}", "stereo", f"window_stats/radius_{radius}")
        yield row.at_most(bound).beside(memory_takes(f, 22 * 1024 * 768))
    yield timed(f, "`stereo` `zncc`, 1024 × 768 × 128, radius 4", "stereo", "stereo/zncc/radius_4").at_most(500)
    for paths, bound, libsgm in ((4, 613, "1,461"), (8, 1000, "1,997")):
        row = timed(f, f"`stereo` `sgm`, 1024 × 768 × 128, {paths} paths", "stereo", f"stereo/sgm/paths_{paths}")
        yield row.at_most(bound).beside(f"libSGM {libsgm} µs†")
    for side, bounds in ((128, (180, 180)), (256, (200, 680)), (512, (3800, 3800))):
        for name, words, bound in zip(("blobs", "unequal_spacing"), ("", ", unequal spacing"), bounds, strict=True):
            row = timed(f, f"`distance`, signed, {side}³ of blobs{words}", "distance", f"distance/{name}/{side}")
            yield row.at_most(bound).beside(memory_takes(f, 5 * side**3))
    for name, words in (("one_voxel", "one voxel"), ("noise", "noise")):
        row = timed(f, f"`distance`, signed, 256³ of {words}", "distance", f"distance/{name}/256")
        yield row.at_most(2 * f.at("distance", "distance/blobs/256", "us"), "twice the blobs")
    yield timed(f, '`distance`, 256³ with `surface = "level"`', "distance", "distance/level/256").at_most(600)
    for words, name, bound in (
        ("rigid, a small move of 64 × 64 × 35, with its check", "small_move_64x64x35", 125),
        ("rigid, 64 × 64 × 35, 5 iterations", "rigid_64x64x35_5_iterations", 200),
        ("affine, 128³, the whole pyramid", "affine_128", 1500),
        ("the wide search, a 1 mm head", "wide_1mm", 10_000),
        ("`nonrigid`, a 1 mm head", "nonrigid_1mm", 100_000),
    ):
        yield timed(f, f"`register`, {words}", "registration", f"register_{name}").at_most(bound)
    for width in (1600, 1583):
        work = f"`view`, 12,000² of noise through random colours to {width} × 1200"
        yield timed(f, f"{work}, zoom 1", "view", f"view/bilinear/noise/{width}").at_most(15)
        yield timed(f, f"{work}, zoom 0.133", "view", f"view/area/noise/{width}").at_most(250)
    for picture, words in (("noise", "of noise through random colours"), ("level", "with a new `level` each frame")):
        work = f"`view`, 12,000² {words} to 1600 × 1200, zoom 0.11"
        row = timed(f, work, "view", f"view/zoom/{picture}/0.11")
        yield row.at_most(160).beside(memory_takes(f, 2 * 12_000 * 1200 / 0.11 + 4 * 1600 * 1200))
        yield timed(f, f"{work}, turned by 30°", "view", f"view/turned/{picture}/0.11").at_most(400)


def cpu_rows(f: Figures) -> Iterator[Row]:
    yield Row("Disk through the daemon, streaming", f.at("streams", "disk", "jobs_per_second"), "/s").at_least(200)
    yield Row("Disk through the daemon, back to back, p50", f.at("streams", "disk_alone", "latency_us", "p50"), " µs")
    for work, family, name, oracle in (
        ("`beamform`, Disk", "ultrasound", "ultrasound/beamform_disk/1", "ultrasound/beamform_disk_oracle"),
        ("`view` to 1600 × 1200, zoom 1", "view", "view/bilinear/table/1600", "view/oracle/bilinear"),
        ("`view` to 1600 × 1200, zoom 0.133", "view", "view/area/table/1600", "view/oracle/area"),
        ("`window_stats`, a 384 × 288 pair", "stereo", "window_stats/small", "window_stats/small/oracle"),
        ("`stereo` `zncc`, 384 × 288 × 64", "stereo", "stereo/zncc/small", "stereo/zncc/small/oracle"),
        ("`stereo` `sgm`, 384 × 288 × 64", "stereo", "stereo/sgm/small", "stereo/sgm/small/oracle"),
        ("`distance`, 24³", "distance", "distance/cpu/24", "distance/oracle/24"),
        (
            "`register`, one iteration of 64 × 64 × 35",
            "registration",
            "register_64x64x35_1_iteration",
            "register_64x64x35_1_iteration_oracle",
        ),
    ):
        yield timed(f, work, family, name).faster(8, {"its oracle": f.at(family, oracle, "us")})
    yield timed(f, "`distance`, 128³", "distance", "distance/cpu/128").faster(5, f.peers("distance/cpu/128"))


TABLES: dict[str, dict[str, Callable[[Figures], Iterator[Row]]]] = {
    "cuda": {
        "live": live_rows,
        "streams": stream_rows,
        "sharing": sharing_rows,
        "viewer": viewer_rows,
        "device": device_rows,
        "ultrasound": ultrasound_rows,
        "image": image_rows,
        "other": other_kernel_rows,
    },
    "cpu": {"cpu": cpu_rows},
}


def rows(f: Figures, backend: str) -> list[Row]:
    return [row for make_rows in TABLES[backend].values() for row in make_rows(f)]


def names_in(part: str, backend: str) -> list[str]:
    """The figures that the backend's tables take from a part."""
    nothing = Figures({"parts": {}})
    rows(nothing, backend)
    return sorted({name for asked, name in nothing.asked if asked == part})
