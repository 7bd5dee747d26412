"""Frames on the device with PyTorch and CuPy. These need a GPU; FRAMERING_SOAK=1 runs them at their full counts."""

import contextlib
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import framering

SOAK = os.environ.get("FRAMERING_SOAK") == "1"
pytestmark = pytest.mark.skipif(os.environ.get("FRAMERING_REQUIRE_GPU") != "1", reason="needs a GPU")


class Torch:
    def __init__(self):
        self.module = pytest.importorskip("torch")
        self.stream, self.on, self.finish = (
            self.module.cuda.Stream,
            self.module.cuda.stream,
            self.module.cuda.synchronize,
        )
        self.stall = self.module.cuda._sleep

    def upload(self, array):
        return self.module.tensor(array, device="cuda")

    def download(self, tensor):
        return tensor.cpu().numpy()

    def by_interface(self, array):
        return self.module.as_tensor(array, device="cuda")


class CuPy:
    def __init__(self):
        self.module = pytest.importorskip("cupy")
        self.upload, self.download, self.by_interface = self.module.asarray, self.module.asnumpy, self.module.asarray
        self.finish = self.module.cuda.runtime.deviceSynchronize
        self._stall = self.module.RawKernel(
            'extern "C" __global__ void stall(long long n) { for (long long t = clock64(); clock64() - t < n;) {} }',
            "stall",
        )

    def stream(self):
        return self.module.cuda.Stream(non_blocking=True)

    def on(self, stream):
        return stream

    def stall(self, cycles):
        self._stall((1,), (1,), (np.int64(cycles),))


@pytest.fixture(params=[Torch, CuPy], ids=["torch", "cupy"])
def library(request):
    return request.param()


def open_on_device(pipeline, shape, dtype, **options):
    port = framering.Input(shape, dtype, memory="device")
    return framering.open(pipeline, inputs=[port], output_memory="device", **options)


def test_a_tensor_gives_what_its_array_gives_through_the_host(daemon, library):
    mask = np.random.default_rng(1).random((37, 50, 61)) > 0.99
    with framering.open("distance", inputs=[mask]) as channel:
        expected = channel.run(mask)
    tensor = library.upload(mask)
    with framering.open("distance", inputs=[tensor], output_memory="device") as channel:
        assert channel.description["inputs"][0]["memory"] == "device"
        for frame in (tensor, library.upload(mask.swapaxes(0, 2).copy()).swapaxes(0, 2), tensor * 1, mask):
            field = channel.run(frame)
            for view in (library.module.from_dlpack(field), library.by_interface(field)):
                np.testing.assert_array_equal(library.download(view), expected)
        kept = [library.module.from_dlpack(channel.run(tensor)) for _ in range(2 * channel.slots)]
        with pytest.raises(framering.DTypeError, match="do not fit its uint8"):
            channel.run(tensor * 300)
        with pytest.raises(framering.ShapeError, match="opened for"):
            channel.run(tensor[0])
    for view in kept:
        np.testing.assert_array_equal(library.download(view), expected)


@pytest.mark.parametrize("way", ["current", "named", "in place", "in place, named"])
def test_a_job_waits_for_the_stream_that_writes_it(daemon, library, way):
    stream, frame = library.stream(), library.upload(np.zeros(1000, "int32"))
    with open_on_device("copy", (1000,), "int32") as channel:
        for number in range(1, 4):
            library.finish()
            slot = channel.acquire()
            with library.on(stream):
                target = library.module.from_dlpack(slot.array) if way.startswith("in place") else frame
                library.stall(40_000_000)
                target[...] = number
            with library.on(stream) if way == "current" else contextlib.nullcontext():
                channel.submit(frame if target is frame else slot, stream=stream if "named" in way else None)
            assert (np.asarray(channel.wait(60).array) == number).all()


def test_every_frame_is_right_while_streams_are_busy_and_daemons_die(start_daemon, library):
    frames, kills = (100_000, 50) if SOAK else (1500, 1)
    daemon = start_daemon()
    daemon.supervise()
    pattern = library.upload(np.arange(1 << 16, dtype="int32"))
    wrong, checked = library.upload(np.zeros(1, "int64")), 0
    writer, reader = library.stream(), library.stream()
    library.finish()
    with open_on_device("copy", pattern.shape, "int32", slots=64) as channel:
        under_way = 60
        for number in range(frames + under_way):
            if number < frames:
                with library.on(writer):
                    library.stall(100_000)
                    channel.submit(pattern + number, tag=number)
            if number >= under_way:
                with library.on(reader), channel.wait(60) as result:
                    # Now and then the reader falls far behind, so that the slot comes round again before it has looked.
                    library.stall(20_000_000 if number % 500 == 0 else 50_000)
                    wrong += (library.module.from_dlpack(result.array) != pattern + checked).any()
                    assert result.tag == checked
                checked += 1
            if number % (frames // kills) == frames // kills // 2:
                daemon.process.kill()
            if number % 10_000 == 9_999:
                print(f"{checked} frames, {int(wrong[0])} of them wrong, across {daemon.restarts} kills", flush=True)
    library.finish()
    assert (checked, int(wrong[0]), daemon.restarts) == (frames, 0, kills)


def used_mib(daemon):
    uuid = framering.query("status", socket=daemon.socket)["device_uuid"]
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits", f"--id={uuid}"]
    return int(subprocess.run(query, capture_output=True, check=True).stdout)


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_killed_producers_leave_no_device_memory(start_daemon, script, eventually, name):
    pytest.importorskip(name)
    daemon, producers, each_mib = start_daemon(), 200 if SOAK else 24, 256

    def kill_producers(count):
        parent = script(
            f"""
            import os, {name} as library
            os.environ["CUDA_DEVICE_MAX_CONNECTIONS"] = "1"  # A context with fewer queues starts sooner.
            living = 0
            for number in range({count}):
                if os.fork() == 0:
                    port = framering.Input((1 << 25,), "uint8", memory="device")
                    channel = framering.open("copy", inputs=[port], output_memory="device", slots=4)
                    tensor = library.from_dlpack(channel.run(np.zeros(1 << 25, "uint8")))
                    for _ in range(number % 4):
                        channel.submit(tensor)
                    os.kill(os.getpid(), 9)
                living += 1
                while living > (0 if number == {count} - 1 else 7):
                    assert os.wait()[1] == 9
                    living -= 1
            """
        )
        assert parent.wait() == 0, parent.stderr.read()
        eventually(lambda: framering.query("status")["quotas"]["device_bytes"]["used"] == 0)

    def open_descriptors():
        return len(list(Path(f"/proc/{daemon.process.pid}/fd").iterdir()))

    kill_producers(8)
    before, descriptors = used_mib(daemon), open_descriptors()
    kill_producers(producers)
    # The engine starts up to six side lanes as first jobs coincide, and keeps them. Each has 2 MiB and two descriptors.
    lanes = 6
    # Other programs on the card come and go, so beside them only a leak of a good part of it shows.
    slack_mib = 2 * lanes if os.environ.get("FRAMERING_QUIET_GPU") == "1" else producers * each_mib // 4
    eventually(lambda: used_mib(daemon) <= before + slack_mib)
    eventually(lambda: open_descriptors() <= descriptors + 2 * lanes)
    print(f"{producers} killed producers of {each_mib} MiB: {before} MiB used before, and {used_mib(daemon)} after")


def test_the_example_finds_its_discs(script, tmp_path):
    pytest.importorskip("torch")
    output, errors = script(Path(__file__).parents[2] / "examples/device/network.py").communicate(timeout=120)
    shares = re.findall(r"on cuda:\d, ([\d.]+)%", output)
    assert len(shares) == 5 and min(map(float, shares)) > 99, output + errors
    assert framering.read(tmp_path / "margins.png").shape == (384, 512, 3)
