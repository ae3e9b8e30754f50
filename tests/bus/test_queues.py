"""Links with a bitrate, against queueing theory and against a queue that is worked out by hand."""

from collections import Counter, deque

import numpy as np
import pytest
import xarray as xr
from spine import both_engines, random_scenario

import netsim


def pair(runs=1, duration=100, **keys):
    """Each message has one number, so 64 bits."""
    return netsim.Scenario(runs=runs, duration=duration, network={"edges": [[0, 1]]}, task={"dimension": 1}, **keys)


def figures(scenario, **options):
    return netsim.run(scenario, **options).isel(experiment=0)


@pytest.mark.parametrize("load", [0.4, 0.8])
def test_the_wait_under_poisson_clocks_is_that_of_m_d_1(load):
    found = figures(pair(32, 20_000, clock={"kind": "poisson"}, link={"bitrate": 64 / load}))
    assert abs(found.waiting_time - load**2 / (2 * (1 - load))) < 4 * found.waiting_time_se
    assert found.waiting_time_se < 0.02 * found.waiting_time


@pytest.mark.parametrize("queue", [None, 0, 4])
def test_an_overloaded_link_delivers_its_bitrate_and_check_warns(queue):
    scenario = pair(1, 1000, clock={"period": 0.1}, link={"bitrate": 64, "queue": queue})
    found = figures(scenario)
    sent, delivered, lost, flying, dropped = found.messages.values.tolist()
    assert (sent, delivered) == (2 * 10_000, 2 * 999)  # the first leaves at 0.1
    assert (lost, flying) == (dropped, sent - delivered if queue is None else 2 * (1 + queue))
    assert found.bits_sent == 2 * 1000 * 64
    warning = " ".join(netsim.check(scenario)["warnings"])
    assert "cannot keep up: it needs 640 bits per unit of time and has a bitrate of 64" in warning


def test_theory_leaves_alone_a_queue_that_grows_without_end():
    assert "msd_exact" not in figures(pair(1, 1000, clock={"period": 0.1}, link={"bitrate": 64}))


def by_hand(times, airtime, room):
    """Return when each message that is not dropped has been sent whole."""
    waiting, free, done = deque(), 0.0, {}
    for time in [*times, np.inf]:
        while waiting and free <= time:
            done[waiting.popleft()] = free = free + airtime
        if free <= time:
            done[time] = free = time + airtime
        else:
            waiting.append(time)
            if len(waiting) > room:
                waiting.popleft()
    return done


@pytest.mark.parametrize("protocol", ["consensus", "gossip"])
def test_stepping_shows_each_message_wait_its_turn_and_the_oldest_dropped(protocol):
    keys = {"clock": {"kind": "poisson"}, "link": {"bitrate": 40, "queue": 2, "delay": 0.25}}
    scenario = netsim.change(
        pair(duration=40, **keys), {"task": {"kind": "average"}, "experiment": [{"protocol": protocol}]}
    )
    sim, seen, ended, longest = netsim.Simulation(scenario), Counter(), {}, 0
    while event := sim.step():
        seen[event.kind] += 1
        counts = sim.messages
        assert [counts[key] for key in ("delivered", "lost", "dropped")] == [
            seen["delivery"],
            seen["drop"],
            seen["drop"],
        ]
        assert counts["in_flight"] == len(sim.in_flight)
        longest = max([longest, *map(len, sim.queues.values())])
        if event.message and event.message.sender == "0":
            ended[event.message.sent] = event.message.due
    times = sorted({*ended, *(message.sent for message in sim.in_flight if message.sender == "0")})
    done = by_hand(times, 1.6, 2)
    assert ended == pytest.approx({time: done[time] + 0.25 if time in done else None for time in ended})
    assert longest == 2 and seen["drop"] > 5
    assert list(sim.messages.values()) == figures(scenario).messages.values.tolist()
    fast = netsim.Simulation(scenario)
    fast.run()
    assert (fast.messages, str(fast.in_flight)) == (sim.messages, str(sim.in_flight))


@pytest.mark.parametrize("seed", range(14))
def test_both_engines_agree_with_queues(seed):
    changes = {"link.bitrate": [30, 100, 400][seed % 3], "link.broadcast": seed % 4 == 0, "link.header_bits": 8}
    scenario = netsim.change(random_scenario(seed), changes | ({"link.queue": seed % 3} if seed % 5 else {}))
    compiled, simpy = (state.arrays for state in both_engines(scenario))
    np.testing.assert_allclose(compiled.agents.w, simpy.agents.w, rtol=1e-9, atol=1e-12)
    for name in "sent", "lost", "late", "dropped", "launched", "waited":
        assert compiled.bus.header[name] == pytest.approx(simpy.bus.header[name])
    np.testing.assert_array_equal(compiled.bus.history, simpy.bus.history)
    np.testing.assert_array_equal(compiled.bus.meters, simpy.bus.meters)


def test_a_link_that_keeps_up_is_a_delay():
    delayed = figures(pair(8, link={"delay": 1.25}))
    xr.testing.assert_equal(figures(pair(8, link={"delay": 1, "bitrate": 256}, clock={"wait": 0})).msd, delayed.msd)


@pytest.mark.parametrize(("period", "bitrate"), [(1.0, 250_000), (0.1, 700)])
def test_by_default_a_message_that_takes_time_is_used_in_its_own_round(period, bitrate):
    """A round ends after its tick, so its result is recorded at the next."""
    keys = {"duration": 20 * period, "clock": {"period": period}, "record_every": period}
    instant, timed = (figures(pair(8, link=link, **keys)).msd.to_numpy() for link in ({}, {"bitrate": bitrate}))
    np.testing.assert_allclose(timed[1:], instant[:-1], rtol=1e-9)


@pytest.mark.parametrize("clock", [{"kind": "poisson"}, {"jitter": 0.1}, {"period": [1, 2]}, {"wait": 0}])
def test_agents_wait_by_default_only_if_they_have_rounds(clock):
    assert pair(link={"bitrate": 1000}, clock=clock).wait == 0


def test_a_backlog_that_would_fill_the_memory_is_refused():
    with pytest.raises(netsim.InputError, match=r"messages in queues .* Set link.queue"):
        netsim.check(pair(1, 5e7, link={"bitrate": 1}))
