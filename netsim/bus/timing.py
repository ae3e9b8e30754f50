"""From a scenario's [clock], [link] and dynamics to the tables of the bus."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from netsim.bus import state
from netsim.bus.script import Scripted, script
from netsim.bus.time import NEVER, Timebase
from netsim.core import draws
from netsim.core.errors import InputError
from netsim.core.kernel import Array, aligned, copied, table
from netsim.model.base import Model
from netsim.model.network import Network
from netsim.scenario import limits
from netsim.scenario.environment import Dynamics, Quality, RandomDelay

_SMALL_STORE = 100_000  # bytes
_FEW_LINKS = 4000  # whose draws ahead stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Timing:
    """All that a scenario says about time. Instants are in the units of `base`."""

    base: Timebase
    settings: state.Settings
    clocks: Array
    links: Array
    qualities: Array
    layers: Array
    chances: Array
    records: Array
    steady: Array | None  # marks the records from `steady_from` on
    script: list[Scripted]
    priced: bool  # whether energy is counted

    @cached_property
    def times(self) -> Array:
        """The recorded times, as the user counts them."""
        return np.array([self.base.time(instant) for instant in self.records.tolist()])

    @cached_property
    def together(self) -> bool:
        """Whether all agents tick at the same instants."""
        periods = self.clocks["whole"]
        return not (self.settings.poisson or self.settings.jitter) and bool(periods.min() == periods.max())

    @cached_property
    def random(self) -> bool:
        """Whether runs can differ in who ticks when, or in which message lands when."""
        settings = self.settings
        return bool(settings.poisson or settings.jitter or settings.epoch or self.qualities["random"].any())

    @cached_property
    def queued(self) -> bool:
        """Whether any link has a bitrate."""
        return bool(self.qualities["bit_time"].any())

    @cached_property
    def one_way(self) -> bool:
        """Whether any link lacks a direction."""
        return bool(self.links["blocked"].any())

    @cached_property
    def flawless(self) -> bool:
        """Whether every message arrives at once and as it was sent."""
        flawed = any(self.qualities[flaw].any() for flaw in ("least", "loss", "noise", "random", "bit_time"))
        return not (flawed or self.one_way or self.settings.epoch or any(event.is_fault for event in self.script))

    @cached_property
    def perfect(self) -> bool:
        """Whether, besides, all tick together."""
        return self.together and self.flawless

    @cached_property
    def strides(self) -> Array:
        """The mean time between the ticks that each agent acts on: those inside its wait are skipped."""
        periods, wait = self.clocks["whole"] + self.clocks["fraction"], self.settings.wait
        return periods + wait if self.settings.poisson else periods * (wait // periods + 1)

    def scales(self) -> Array:
        """Return the factor on the prior's covariance at each recorded time."""
        scales = np.ones(len(self.records))
        for event in self.script:
            scales[self.records >= event.time] *= event.scale
        return scales

    def capacity(self, settings: state.Settings) -> tuple[int, int]:
        """Return about how many slots and flights a run needs: twice what is in use at any one time."""
        mean_delays = (self.qualities["least"] + self.qualities["spread"]).clip(max=settings.end)
        in_flight = (mean_delays[self.links["quality"]] / self.strides[self.links["sender"]]).sum()
        if self.queued:
            in_flight += (backlog := self._backlog(settings))
            limits.refuse_above(limits.BACKLOG, backlog, "messages in queues", "Set link.queue, or raise link.bitrate.")
        flights = len(self.links) + in_flight
        slots = len(self.clocks) * (1 + 2 * in_flight / max(len(self.links), 1))
        slots += flights * (settings.noisy or settings.by_link) + len(self.links) * settings.partial
        return int(2 * slots) + 4, int(2 * flights) + 4

    def _backlog(self, settings: state.Settings) -> float:
        """Return about how many messages are in queues or being sent at the end, if all are of the longest kind."""
        qualities, strides = self.qualities[self.links["quality"]], self.strides[self.links["sender"]]
        loads = (settings.overhead + settings.bits * settings.rows) * qualities["bit_time"] / strides
        unserved = settings.end / strides * (1 - 1 / loads.clip(1))
        return float(
            (np.minimum(unserved + settings.poisson * loads.clip(max=1), qualities["room"]) + loads.clip(max=1)).sum()
        )

    def new_bus(self, settings: state.Settings, runs: draws.Runs) -> state.Bus:
        """Return a bus with an experiment's settings, for these runs. Clear it before use."""
        (slots, flights), lanes, rows = self.capacity(settings), len(runs.numbers), settings.slot_rows
        roomy = max(1, _SMALL_STORE // (8 * slots * rows * lanes + 24 * flights))  # to sweep less often
        slots, flights = roomy * slots, roomy * flights
        independent = self.qualities["random"].any() and not np.ptp(self.qualities["loss"], axis=1).any()
        ahead = independent and len(self.links) <= _FEW_LINKS and not settings.waking
        special = settings.partial | settings.noisy | settings.by_link | settings.waking | settings.broadcast
        meters, restless = lanes if settings.partial else 1, settings.poisson or settings.jitter > 0
        return state.Bus(
            settings._replace(careful=bool(special or settings.epoch or self.priced or self.one_way)),
            table(state.HEADER, 1),
            copied(self.clocks),
            copied(self.links),
            self.qualities,
            copied(self.layers),
            self.chances,
            table(state.POOL, slots),
            aligned(slots, rows, lanes),
            table(state.POOL, flights),
            table(state.FLIGHT, flights),
            draws.room_for_normals(rows, lanes),
            runs,
            aligned(len(self.links) if ahead else 0, draws.AHEAD, dtype=np.int64),
            aligned(len(self.clocks) * (restless and len(self.clocks) <= _FEW_LINKS), draws.AHEAD),
            np.zeros(1 + int((self.clocks["end"] - self.clocks["first"]).max()), np.uint32),
            np.zeros((3, lanes), np.int64),
            table(state.QUEUE, len(self.links) * self.queued),
            table(state.TICKET, flights * self.queued),
            aligned(2, len(self.clocks), meters),
            aligned(2, len(self.records) * self.priced, meters),
        )


def build_timing(model: Model) -> Timing:
    """Return the timing of a model's scenario."""
    scenario, network, clock = model.scenario, model.network, model.scenario.clock
    periods, which = np.unique(network.numbers(clock.period, "clock.period"), return_inverse=True)
    base = Timebase(math.floor(math.log10(periods[0])))
    exact = [base.exact(period) for period in periods]
    clocks = table(state.CLOCK, network.size, first=network.first[:-1], end=network.first[1:])
    clocks["whole"] = np.array([int(period) for period in exact])[which]
    clocks["fraction"] = np.array([float(period % 1) for period in exact])[which]

    links = table(state.LINK, len(network.senders), sender=network.senders, reverse=network.reverse)
    links["blocked"] = state.MISSING * ~network.carries
    qualities = [_quality(scenario.link, "link", base)]
    for number, single in enumerate(scenario.link.single, 1):
        links["quality"][list(network.link(single.between, f"link.single.{number}.between"))] = number
        own = {key: getattr(single, key) for key in single.model_fields_set - {"between"}}
        qualities.append(_quality(scenario.link.model_copy(update=own), f"link.single.{number}", base))
    quality_table = np.array(qualities, state.QUALITY)

    dynamics, slowest = scenario.network.dynamics, float(periods[-1])
    settings = state.Settings(
        seed=model.seed,
        poisson=clock.kind == "poisson",
        jitter=float(base.units(clock.jitter)),
        wait=base.units(scenario.wait),
        timeout=base.units(max(10 * slowest, scenario.wait + slowest) if clock.timeout is None else clock.timeout),
        end=base.units(scenario.duration),
        noisy=bool(quality_table["noise"].any()),
        drift_whole=int(exact[0]) if model.drift else NEVER,
        drift_fraction=float(exact[0] % 1),
        epoch=max(base.units(dynamics.period), 1) if dynamics else 0,
        header_bits=scenario.link.header_bits,
        broadcast=scenario.link.broadcast,
    )
    layers, chances = _layers(dynamics, network, scenario.duration)
    records = base.records(scenario.duration, scenario.record_every, periods[0])
    steady = None if scenario.steady_from is None else records >= base.units(scenario.steady_from)
    events, priced = script(model, base), scenario.prices is not None
    return Timing(base, settings, clocks, links, quality_table, layers, chances, records, steady, events, priced)


def _quality(given: Quality, key: str, base: Timebase) -> tuple[Any, ...]:
    delay, loss = given.delay, given.loss
    if isinstance(delay, RandomDelay):
        least, most = delay.uniform or (0.0, delay.exponential or 0.0)
    else:
        least = most = delay
    chances = [loss] * 3
    if given.burst and 0 < loss < 1:
        if given.burst * (1 - loss) < loss * (1 - 1e-12):
            raise InputError(
                f"{key}.burst is {given.burst:g}; a loss of {loss:g} needs at least {loss / (1 - loss):g}."
            )
        chances[1:] = loss / (given.burst * (1 - loss)), 1 - 1 / given.burst
    spread = float(base.units(most - least))
    exponential = isinstance(delay, RandomDelay) and delay.uniform is None
    bit_time = 1 / (given.bitrate * base.time(1)) if given.bitrate else 0.0
    room, random = math.inf if given.queue is None else given.queue, spread > 0 or 0 < loss < 1
    return base.units(least), spread, chances, given.noise_variance**0.5, exponential, random, bit_time, room


def _layers(dynamics: Dynamics | None, network: Network, duration: float) -> tuple[Array, Array]:
    if dynamics is None:
        return table(state.LAYERS, 0), np.zeros((0, 0, 2))
    key, groups, layers = "network.dynamics", len(dynamics.sizes), len(dynamics.appear)
    if sum(dynamics.sizes) != network.size:
        raise InputError(f"{key}.sizes add up to {sum(dynamics.sizes)}; expected the {network.size} agents.")
    limits.refuse_above(64, layers, f"layers in {key}")
    limits.refuse_above(limits.TICKS, duration / dynamics.period, "changes of the network", f"Raise {key}.period.")
    for name, given in ("appear", dynamics.appear), ("vanish", dynamics.vanish):
        if not layers or [[len(row) for row in layer] for layer in given] != [[groups] * groups] * layers:
            raise InputError(f"{key}.{name} needs a {groups} × {groups} matrix for each of {layers or 'the'} layers.")
        if not np.array_equal(given, np.swapaxes(given, 1, 2)):
            raise InputError(f"{key}.{name} is not symmetric; links work both ways, so make it so.")
    chances = np.stack([dynamics.appear, dynamics.vanish], axis=-1).reshape(layers, groups**2, 2).swapaxes(0, 1)
    total = chances.sum(axis=-1)
    if not 0 < total.min() <= total.max() <= 1 + 1e-12:
        worst = total.max() if total.min() else 0
        raise InputError(f"{key} has appear + vanish = {worst:g} for some pair; expected above 0 and at most 1.")
    group = np.repeat(np.arange(groups), dynamics.sizes)
    blocks = group[network.senders] * groups + group[network.receivers]
    return table(state.LAYERS, len(blocks), block=blocks), np.ascontiguousarray(chances, float)
