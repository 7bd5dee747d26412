"""Arrays are views of the ring, and yet never dangle or change."""

import gc
import os
from pathlib import Path

import numpy as np
import pytest

import framering


def frame(value):
    return np.full((2, 3), value, np.int16)


def in_a_ring(address):
    for line in Path("/proc/self/maps").read_text().splitlines():
        first, last = (int(bound, 16) for bound in line.split()[0].split("-"))
        if first <= address < last:
            return "framering-channel" in line
    return False


def churn(channel):
    for value in range(3 * channel.slots):
        assert channel.run(frame(value))[0, 0] == value


def test_slots_and_results_are_the_ring_itself(channel):
    slot = channel.acquire()
    assert in_a_ring(slot.array.ctypes.data)
    channel.submit(slot)
    assert in_a_ring(channel.wait().array.ctypes.data)
    assert in_a_ring(channel.run(frame(0)).ctypes.data)
    for result in channel.map([frame(0)] * 20):
        assert in_a_ring(result.array.ctypes.data)


def test_a_slice_of_a_released_result_keeps_its_values(channel):
    channel.submit(frame(-7))
    with channel.wait() as result:
        row = memoryview(result.array[1])
    with pytest.raises(framering.MisuseError, match="released"):
        _ = result.array
    churn(channel)
    assert row.tolist() == [-7] * 3


def test_a_view_of_a_submitted_slot_is_frozen(channel):
    slot = channel.acquire()
    view = slot.array
    view[:] = -7
    channel.submit(slot)
    with pytest.raises(ValueError, match="read-only"):
        view[:] = 0
    for call in (lambda: slot.array, lambda: channel.submit(slot)):
        with pytest.raises(framering.MisuseError, match="submitted"):
            call()
    assert channel.wait().array[0, 0] == -7
    churn(channel)
    assert (view == -7).all()


def test_a_result_cannot_be_made_writable(channel):
    with pytest.raises(ValueError, match="WRITEABLE"):
        channel.run(frame(0)).setflags(write=True)


@pytest.mark.parametrize("slots", [1, 2, 3, 16])
def test_more_results_may_be_kept_than_there_are_slots(daemon, slots):
    with framering.open("copy", inputs=[frame(0)], slots=slots) as channel:
        results = list(channel.map(frame(value) for value in range(40)))
        arrays = [channel.run(frame(value)) for value in range(40)]
    assert [result.array[0, 0] for result in results] == [array[0, 0] for array in arrays] == list(range(40))


def test_holding_every_slot_is_explained_at_once(channel):
    kept = []
    for value in range(channel.slots):
        channel.submit(frame(value))
        kept.append(channel.wait().array)
    assert channel.try_acquire() is None
    with pytest.raises(framering.MisuseError, match=r"all 4 slots.*an array of it"):
        channel.acquire(None)
    kept.pop()
    channel.acquire().release()
    churn(channel)


def test_a_view_keeps_the_memory_but_not_the_daemons_channel(daemon, eventually):
    with framering.open("copy,copy", inputs=[frame(0)]) as channel:
        array = channel.run(frame(5))
        assert "copy,copy" in str(framering.query("status")["channels"])
    with pytest.raises(framering.MisuseError, match="closed"):
        channel.run(frame(0))
    del channel
    gc.collect()
    eventually(lambda: "copy,copy" not in str(framering.query("status")["channels"]))
    assert (array == 5).all()
    address = array.ctypes.data
    del array
    assert not in_a_ring(address)


def test_a_slot_of_another_channel_is_refused(channel):
    with framering.open("copy", inputs=[frame(0)]) as other, pytest.raises(framering.MisuseError, match="another"):
        channel.submit(other.acquire())


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_gets_an_error_and_harms_nothing(channel):
    kept = channel.run(frame(3))
    if (child := os.fork()) == 0:
        try:
            channel.run(frame(0))
        except framering.MisuseError:
            del kept
            channel.close()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    churn(channel)
    assert (kept == 3).all()
