"""The reserve of noise: what its values cost, and that none of them is ever used twice."""

import json
import math
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest

from louver.noise import sampling
from louver.noise.accounting import Cost
from louver.noise.mechanisms import Noise
from louver.noise.parties import Parties

GAUSSIAN = Cost(Fraction(1, 50), Fraction(0), pure=False)
LAPLACE = Cost(Fraction(1, 4), Fraction(0), pure=True)


def stocked(monkeypatch, values):
    monkeypatch.setattr(sampling._Reserve, "take", lambda _, count: list(values)[:count])


@pytest.mark.parametrize("cost", [GAUSSIAN, LAPLACE])
@pytest.mark.parametrize("sensitivity", [17_000, 2**30 + 1025, 2**37])
def test_a_noisy_total_follows_from_a_release_that_opendp_prices_within_the_cost(
    monkeypatch, cost, sensitivity
):
    noise = Noise(cost, sensitivity)
    times = round(sampling.LARGEST_SCALE / noise.scale)
    make, domain, metric = sampling.spaces()[cost.pure]
    price = make(domain, metric, sampling.LARGEST_SCALE).map(times * sensitivity)
    assert cost.amount * Fraction(9999, 10_000) < price <= cost.amount

    values = [0, 1, -1, times - 1, times, -times, -times - 1, 2**60 + 7, -(2**60) - 7]
    stocked(monkeypatch, values)
    for total in (0, 5, -(2**70)):
        noisy = noise.add(dict.fromkeys(range(len(values)), total))
        assert list(noisy.values()) == [(times * total + value) // times for value in values]


def test_a_tail_allows_for_a_scale_that_was_rounded_up():
    sensitivity = 2**37 + 12345
    noise, paid_for = Noise(GAUSSIAN, sensitivity), sensitivity / math.sqrt(2 * GAUSSIAN.amount)
    real = sampling.LARGEST_SCALE / int(sampling.LARGEST_SCALE / paid_for)
    assert noise.tail(Fraction(1, 10**400)) >= real * math.sqrt(800 * math.log(10)) > 0
    assert real > paid_for * (1 + 1e-7)


def test_a_partys_share_does_not_come_from_the_reserve(monkeypatch):
    class Alone(Parties):
        def total(self, numbers, step):
            return list(numbers)

    stocked(monkeypatch, [0])
    assert Noise(GAUSSIAN, 2**33).add({"cell": 0}) == {"cell": 0}
    assert Noise(Cost(Fraction(1, 50), Fraction(0), False, Alone(3, 1)), 2**33).add({"cell": 0}) != {
        "cell": 0
    }


def test_threads_never_get_the_same_value():
    class Unhurried(list):
        def __getitem__(self, part):
            time.sleep(0.002)
            return Unhurried(super().__getitem__(part))

    reserve, counts = sampling._Reserve(pure=False), [1, 7, 130, 0, 600] * 6
    reserve._values = Unhurried(range(3000))
    with ThreadPoolExecutor(6) as threads:
        taken = list(threads.map(reserve.take, counts))
    assert list(map(len, taken)) == counts
    assert len({value for values in taken for value in values}) == sum(counts)


FORKING = """
import os, time
from louver.noise import sampling

sampling.stock_up(False)
while len(sampling._reserves[False]._values) < sampling._STOCK:
    time.sleep(0.01)
if child := os.fork():
    os.waitpid(child, 0)
print(sampling.taken(2.0**40, False, 5), flush=True)
if not child:
    os._exit(0)
"""


def run(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)


def shared_with_a_child(program):
    child, parent = map(json.loads, run(program).stdout.splitlines())
    return set(child) & set(parent)


def test_a_forked_process_gets_none_of_its_parents_noise():
    assert not shared_with_a_child(FORKING)
    assert shared_with_a_child(f"import os; os.register_at_fork = lambda **_: None\n{FORKING}")


ENDING = """
import atexit, time
from louver.noise import sampling

drawn = sampling.drawn
def slowly(scale, pure, count):
    if count == sampling._REFILL:
        time.sleep(0.3)
        print("filled", flush=True)
    return drawn(scale, pure, count)

sampling.spaces()
sampling.drawn = slowly
sampling.stock_up(False)
atexit.register(lambda: print(len(sampling.taken(2.0**40, True, 3))))
"""


def test_a_program_waits_for_opendp_as_it_ends_and_can_still_get_noise():
    ended = run(ENDING)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "filled\n3\n", "")
