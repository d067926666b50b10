"""The simulated accelerator must itself notice what it is there to notice."""

import numpy as np
import pytest
import warp as wp

from accelerator import NAME
from sdfkit.compute.workers import Workers


@wp.kernel(enable_backward=False)
def note_order(start: int, counter: wp.array[int], order_out: wp.array[int]):
    order_out[wp.atomic_add(counter, 0, 1)] = start + wp.tid()


@wp.kernel(enable_backward=False)
def spin(start: int, turns: wp.array[int], sums_out: wp.array[float]):
    i = start + wp.tid()
    for k in range(turns[i]):
        sums_out[i] = sums_out[i] + float(k)


@pytest.fixture
def simulated(accelerator):
    return Workers(NAME)


def test_new_memory_is_poisoned(simulated):
    for dtype in wp.float32, wp.float64:
        assert np.isnan(simulated.empty(7, dtype).numpy()).all()
    assert (simulated.empty(7, wp.int32).numpy() > 2**30).all()


def test_its_memory_is_apart_from_the_hosts(simulated):
    values = np.zeros(4, np.float32)
    array = simulated.array(values, wp.float32)
    values[0] = array.numpy()[1] = 1
    assert not array.numpy().any()
    assert not hasattr(array, "__array_interface__")
    turns = Workers("cpu").zeros(4, wp.int32)
    for workers in simulated, Workers("cpu"):
        with pytest.raises(RuntimeError, match="got an array on"):
            workers.run(spin, 4, turns, array)


@pytest.mark.parametrize("count", [1, 33, 1000])
def test_threads_run_once_each_in_the_chosen_order(accelerator, simulated, count):
    def order_of(name):
        order = simulated.empty(count, wp.int32)
        with accelerator.ordered(name):
            simulated.run(note_order, count, simulated.zeros(1, wp.int32), order)
        return order.numpy().tolist()

    assert order_of("forward") == order_of("reverse")[::-1] == sorted(order_of("shuffled")) == list(range(count))
    if count == 1000:
        assert 0.3 < np.mean(np.diff(order_of("shuffled")) > 0) < 0.7


def test_it_counts_launches_waits_bytes_and_work(accelerator, simulated):
    turns = np.ones(1000, np.int32)
    turns[77] = 100_000
    with accelerator.counted() as counts:
        sums = simulated.zeros(1000, wp.float32)
        simulated.run(spin, 1000, simulated.array(turns, wp.int32), sums)
        simulated.run(spin, 1000, wp.array(np.ones_like(turns), device=NAME), sums)
        sums[:10].numpy()
    assert (counts.waits, counts.to_device, counts.to_host) == (1, 8000, 40)
    uneven, even = counts.launches
    assert (uneven.threads, even.imbalance) == (1000, 1)
    assert 100_000 < uneven.busiest < 1_000_000
    assert uneven.imbalance > 900
