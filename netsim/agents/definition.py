"""Read a protocol's class: what it sends and uses and, if it can be traced, its programs."""

import io
import linecache
import math
import traceback
import warnings
from collections import Counter
from contextlib import nullcontext, redirect_stdout, suppress
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from netsim.agents import steps
from netsim.agents.frame import PROJECT, REPORT, START, STARTED, TICK
from netsim.agents.leaves import Name, leaves
from netsim.agents.local import OwnArrays
from netsim.agents.messages import PSI, Form
from netsim.agents.symbols import FIELDS, Differ
from netsim.agents.tracer import Tracer
from netsim.core import draws
from netsim.core.errors import InputError, suggest
from netsim.core.kernel import Array, offsets, spans
from netsim.core.pinning import pin
from netsim.model.own import Own
from netsim.tracing.emit import Program, emit
from netsim.tracing.graph import Untraceable
from netsim.tracing.machine import Functions, merge
from netsim.tracing.outside import is_users, watched

if TYPE_CHECKING:
    from netsim.agents.experiment import Protocol

KINDS = 2000  # of agents that need a trace of their own
_SCRATCH = 20_000_000  # numbers of one run that one step works on
_TRIED = 100  # kinds of agent whose first tick shows the form of the messages, where there is no trace


@dataclass(frozen=True, eq=False)
class Code:
    """The programs of all steps of all kinds of agent, and the room that each agent needs."""

    kinds: Array  # of each agent
    functions: Functions
    programs: Array  # (kind, step): a place in `functions`, or −1
    constants: Array
    own: Array  # the agents' constants, one after another
    sizes: Array  # (kind, state | scalars | own)
    scratch: tuple[int, int]
    ahead: int  # the room that an agent needs for draws that are made ahead
    reports: bool  # whether estimates or recorded values must be worked out
    sorts: bool


@dataclass(frozen=True, eq=False)
class Definition:
    """What the engines, the taps and theory need to know about a protocol."""

    message: Form
    greeting: Form  # of what agents send at the start
    rows: Array  # how many rows of a message each agent fills
    recorded: list[str]
    reads: dict[int, set[str]]  # by step: whether it uses its "data" and its "links"
    projections: set[bool]  # whether it projects on its constraints: at once (False) or separately (True)
    draws: dict[tuple[int, int, int, int], int]  # the rows of each draw but the data's, by step, purpose, law and salt
    state: list[dict[Name, tuple[int, ...]]]  # by kind of agent: the shape in one run of what it keeps beside w and ψ
    code: Code | None
    obstacle: str = ""  # why there is no code

    def state_of(self, k: int) -> dict[Name, tuple[int, ...]]:
        """Return agent k's part of `state`, in the order of its rows in `Agents.state`."""
        return self.state[self.code.kinds[k] if self.code else 0]

    def state_rows(self, k: int) -> int:
        return sum(map(math.prod, self.state_of(k).values()))


def define(protocol: "Protocol") -> Definition:
    """Trace a protocol or, if that fails, find out what SimPy needs to know."""
    reason: BaseException | None = None
    _ = protocol.masked  # a dealer is no part of an agent, so its draws are made unwatched
    watching: Any = watched() if protocol.is_plugin else nullcontext([])
    with watching as outside, redirect_stdout(io.StringIO()):
        try:
            with warnings.catch_warnings(action="ignore"):
                tracers = trace(protocol)
        except (Untraceable, Exception) as error:
            reason = error
    if reason := next(iter(outside), reason):
        return untraced(protocol, _explained(reason))
    try:
        return _compiled(protocol, tracers)
    except Untraceable as error:
        return untraced(protocol, _explained(error))


def trace(protocol: "Protocol") -> list[Tracer]:
    """Return settled traces that between them stand for all agents, or raise Untraceable."""
    forms, tracers = (Form(), Form()), list[Tracer]()
    waiting: list[Array | Tracer] = [np.arange(protocol.model.network.size)]
    while waiting:
        item, before = waiting.pop(), [replace(form, fields=dict(form.fields)) for form in forms]
        agents = item.own.agents if isinstance(item, Tracer) else item
        try:
            tracer = item if isinstance(item, Tracer) else Tracer(protocol, agents, *forms)
            tracer.settle()
            if forms[0].by_link or forms[1].fields:  # it then writes a message for each link
                tracer.own.fact(protocol.model.network.degrees)
            tracers.append(tracer)
        except Differ as differ:
            order = np.argsort(differ.facts, kind="stable")
            waiting += np.split(agents[order], np.flatnonzero(np.diff(differ.facts[order] * 1.0)) + 1)
            if len(waiting) + len(tracers) > KINDS:
                raise Untraceable(
                    f"needs a trace of its own for each of over {KINDS:,} agents",
                    "use self.links and self.constraints.project, not ids or 𝒟_k itself",
                ).with_traceback(differ.__traceback__) from None
        if list(forms) != before:  # what was traced so far has read messages of another form
            waiting, tracers = [*tracers, *waiting], []
    for form in forms:
        form.open = False
    if protocol.is_plugin and (forms[0].fields or not protocol.agent.talks):  # an unknown field is now an error
        for tracer in tracers:
            tracer.settle()
    return tracers


def _compiled(protocol: "Protocol", tracers: list[Tracer]) -> Definition:
    local, size = tracers[0].local, protocol.model.network.size
    _check_traffic(protocol, local.message, local.greeting)
    recorded = list(dict.fromkeys(name for tracer in tracers for name in tracer.recorded()))
    projections = set[bool]().union(*(tracer.local.projections for tracer in tracers))
    if len(projections) > 1:
        raise Untraceable("projects both at once and separately", "keep to one")
    reads = {step: set[str]().union(*(one.reads.get(step, ()) for one in tracers)) for step in range(REPORT + 1)}
    reports = bool(recorded) or not all(tracer.reports_state() for tracer in tracers)
    # Projecting reads no further than a sender's own rows. Anything else may.
    padded = protocol.is_plugin or not projections
    pool: dict[int, tuple[int, Array]] = {}
    pooled = 0

    def keep(array: Array) -> int:
        nonlocal pooled
        if id(array) not in pool:
            pool[id(array)], pooled = (pooled, array), pooled + array.size
        return pool[id(array)][0]

    programs, which = list[Program](), np.full((len(tracers), REPORT + 1), -1)
    kinds, rows = np.zeros(size, np.uint32), np.zeros(size, np.int64)
    for kind, tracer in enumerate(tracers):
        for step in tracer.turns if reports else tracer.turns.keys() - {REPORT}:
            paths = tracer.paths(step, recorded, padded)
            if any(path.outputs for path in paths):
                which[kind, step] = len(programs)
                programs.append(emit(paths, FIELDS, keep))
        sent = (turn.message for step, turns in tracer.turns.items() for turn in turns if step != START)
        ends = (end for message in sent if message for _, end, _ in local.message.pieces(message, padded=False))
        # Among agents that talk, a silent one gets a row too, since taps wait for its messages.
        kinds[tracer.own.agents], rows[tracer.own.agents] = kind, max(ends, default=int(protocol.agent.talks))
    scratch = np.max([program.scratch for program in programs], axis=0).tolist()
    if sum(scratch) > _SCRATCH:
        raise Untraceable(f"works on over {_SCRATCH:,} numbers in one step of one run")
    tables = [np.hstack(tracer.own.columns) for tracer in tracers]
    sizes = np.array([(*tracer.places()[1:], table.shape[1]) for tracer, table in zip(tracers, tables, strict=True)])
    firsts = offsets(sizes[kinds, 2])
    own = np.zeros(firsts[-1])
    for tracer, table in zip(tracers, tables, strict=True):
        own[spans(firsts[tracer.own.agents], np.full(len(table), table.shape[1]))] = table.ravel()
    constants = np.concatenate([np.zeros(0), *(array.ravel() for _, array in pool.values())])
    sorts = any("%sort" in program.text for program in programs)
    ahead = max(tracer.local.room_ahead for tracer in tracers)
    code = Code(kinds, merge(programs), which, constants, own, sizes, (scratch[0], scratch[1]), ahead, reports, sorts)
    drawn = reduce(or_, (tracer.local.draws for tracer in tracers))
    state = [
        {name: tracer.state[name][0][:-1] for name, place in tracer.places()[0].items() if place.base == "state"}
        for tracer in tracers
    ]
    return Definition(local.message, local.greeting, rows, recorded, reads, projections, drawn, state, code)


def untraced(protocol: "Protocol", obstacle: str) -> Definition:
    """Return the definition of a protocol that only SimPy can run. A first tick, with no neighbours, shows its form."""
    model, forms, recorded = protocol.model, (Form(), Form()), dict[str, Any]()
    reacts, drawn, kept = steps.reacts(protocol.agent), Counter[Any](), Counter[Name]()
    runs = pin(draws.Runs(model.seed, 2, np.arange(2)))
    initial, rows = protocol.initial_state(runs.value.numbers), np.zeros(model.network.size, np.int64)
    facts = np.column_stack([-model.sizes, protocol.role_of, -model.network.degrees])
    with watched(), redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        for k in np.unique(facts, axis=0, return_index=True)[1][:_TRIED].tolist():
            own, part = Own(model.network, np.array([k])), slice(*model.starts[k : k + 2])
            local = OwnArrays(protocol, own, runs, forms, {False, True})
            mask = None if initial.masks is None else initial.masks[part].copy()
            agent = steps.new_agent(protocol, own, local, initial.first[part].copy(), mask)
            local.data = model.sensor(own)(initial.tasks[part], local.chance())
            with suppress(Exception):  # if it is a real error, the run will show it
                local.begin(START)
                steps.start(agent)
                local.begin(STARTED)
                steps.started(agent, np.zeros((local.degree, forms[1].rows, 2)))
                local.make_room()
                local.begin(TICK)
                steps.tick(agent)
                local.begin(PROJECT)
                local.make_room()
                steps.receive(agent, np.zeros((forms[0].slot_rows, 2)), False) if reacts else steps.project(agent)
            recorded |= agent._recorded
            drawn |= local.draws
            arrays = {name: leaf for name, leaf in leaves(agent).items() if isinstance(leaf, np.ndarray)}
            kept |= Counter({name: leaf.size // 2 for name, leaf in arrays.items() if leaf.shape[-1:] == (2,)})
    if protocol.agent.talks and not forms[0].fields:
        forms[0].fields[PSI] = protocol.longest
    _check_traffic(protocol, *forms)
    forms[0].partial = protocol.agent.talks and not reacts  # any later tick may choose runs
    forms[0].open = forms[1].open = False
    rows[:] = model.sizes if forms[0].fields == {PSI: protocol.longest} else forms[0].rows
    reads = {step: {"data", "links"} for step in range(REPORT + 1)}
    state: dict[Name, tuple[int, ...]] = {name: (size,) for name, size in kept.items() if name[0] not in ("w", "psi")}
    return Definition(*forms, rows, list(recorded), reads, {False, True}, drawn, [state], None, obstacle)


def _check_traffic(protocol: "Protocol", form: Form, greeting: Form) -> None:
    name = protocol.agent.__name__
    if protocol.agent.talks and not form.fields:
        raise InputError(f"{name}: share has None; expected an array of shape ({protocol.longest}, runs).")
    if steps.reacts(protocol.agent) and form.partial:
        raise InputError(f"{name} acts on each message, so every run sends: share must return just the values.")
    if greeting.rows and not protocol.model.network.carries.all():
        raise InputError(f"{name} or its noise sends at the start, which needs two-way links; remove network.directed.")
    ranges = protocol.experiment.range
    for unknown in ranges.keys() - form.fields.keys() if isinstance(ranges, dict) else ():
        raise InputError(
            f"experiment.{protocol.experiment.name}.range names {unknown}. {suggest(unknown, form.fields)}"
        )
    if protocol.agent.pairwise and (form.by_link or not steps.reacts(protocol.agent)):
        raise InputError(f"{name} is pairwise, so it needs `receive`, and messages that are not by link.")
    for role in protocol.roles if not protocol.reacts else ():
        if role.deadlines:
            raise InputError(f"{role.__name__} has deadlines, so it needs `receive`; or else branch on self.ticks.")


def _explained(reason: BaseException) -> str:
    """Return which line of the user's stopped the trace, what it does, and the cure."""
    frames = [frame for frame in traceback.extract_tb(reason.__traceback__) if is_users(frame.filename)]
    place = getattr(reason, "place", "") or (f"{frames[-1].filename}:{frames[-1].lineno}" if frames else "")
    file, _, line = place.rpartition(":")
    code = linecache.getline(file, int(line)).strip() if line.isdigit() else ""
    where = f"{Path(file).name}, line {line}" + f" (`{code}`)" * bool(code) if place else "it"
    if isinstance(reason, Untraceable):
        return f"{where} {reason.what}." + f" To have it compiled, {reason.cure}." * bool(reason.cure)
    return f"{where} fails on symbolic arrays ({type(reason).__name__}: {reason})."
