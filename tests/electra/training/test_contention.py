from types import SimpleNamespace

import pytest

from electra.training import contention


@pytest.fixture
def machine(monkeypatch):
    """Clocks that the test moves, and two processors of which the run may use both."""
    now = SimpleNamespace(wall=0.0, busy=0.0, idle=0.0)
    clocks = SimpleNamespace(monotonic=lambda: now.wall, process_time=lambda: now.busy)
    system = SimpleNamespace(
        cpu_times=lambda percpu: [SimpleNamespace(idle=now.idle / 2)] * 2 + [now],
        Process=lambda: SimpleNamespace(cpu_affinity=lambda: [0, 1]),
    )
    monkeypatch.setattr(contention.AwakeClock, "_beat", lambda _: None)
    monkeypatch.setattr(contention, "awake_clock", lambda: clocks.monotonic)
    monkeypatch.setattr(contention, "time", clocks)
    monkeypatch.setattr(contention, "psutil", system)
    return now


def test_the_clock_leaves_out_a_suspension_but_not_a_long_computation(machine):
    machine.wall, clock = 0.5, contention.AwakeClock()
    machine.wall, machine.busy = 30.0, 29.5
    assert clock() == 30
    machine.wall += 600
    assert clock() == pytest.approx(30, abs=0.5)


@pytest.mark.parametrize(("busy", "idle", "share"), [(20, 0, 0), (12, 8, 0), (10, 0, 0.5)])
def test_other_load_is_the_time_that_was_neither_the_runs_nor_idle(machine, busy, idle, share):
    others = contention.OtherLoad(cores=2)
    machine.wall, machine.busy, machine.idle = 10.0, busy, idle
    assert others.share() == share
