"""Notice when users' code reaches outside its own object: a trace would freeze what it finds there.

That is randomness of NumPy's or Python's own, clocks, files, printing, and changes to globals or to a class.
"""

import copy
import dis
import gc
import os
import pickle
import random
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from types import FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.extending import is_jitted

from netsim.tracing.graph import Untraceable

_NETSIM, _PYTHON = f"{Path(__file__).parents[1]}{os.sep}", sysconfig.get_path("stdlib") + os.sep
# Their caches and counters are their own affair. What they draw or change for a user shows in the user's own frame.
_PACKAGES = "numpy", "scipy", "networkx", "pandas", "sklearn", "numba"
_LIBRARIES = (
    *(f"{Path(spec.origin).parent}{os.sep}" for spec in map(find_spec, _PACKAGES) if spec and spec.origin),
    "<frozen",
    "<class 'networkx.",  # the code that its decorators write
)
_OUTSIDE = ("time", "posix", "nt", "io", "_io", "_random", "random", "datetime", "logging")
# What these do is not the agent's doing, and putting it back would leave modules half made.
_UNWATCHED = ("importlib", "_frozen_importlib", "numba")
_DRAW = "draw with self.normal, self.uniform or self.laplace"


@cache
def is_users(file: str) -> bool:
    """Return whether code in a file is neither netsim's, Python's nor that of one of the `_PACKAGES`."""
    return not file.startswith((_NETSIM, *_LIBRARIES)) and (not file.startswith(_PYTHON) or "-packages" in file)


@contextmanager
def watched() -> Iterator[list[Untraceable]]:
    """Yield a list of the outside things that users' code touches. What it changes there is put back afterwards."""
    found: list[Untraceable] = []
    undo = _rewinders()
    entered: list[tuple[FrameType, dict[str, Any], int]] = []  # with how many modules were loaded
    unwatched: list[tuple[FrameType, list[Callable[[], Any]]]] = []

    def note(frame: FrameType, line: int | None, what: str, cure: str) -> None:
        found.append(Untraceable(what, cure))
        found[-1].place = f"{frame.f_code.co_filename}:{line}"

    def watch(frame: FrameType, event: str, argument: Any) -> None:
        if unwatched:
            if event == "return" and frame is unwatched[0][0]:
                for action in unwatched.pop()[1]:  # what a module draws as it loads is no draw of the agent's
                    action()
        elif event == "call" and str(frame.f_globals.get("__name__")).partition(".")[0] in _UNWATCHED:
            unwatched.append((frame, _rewinders()))
        elif is_users(frame.f_code.co_filename):
            if event == "call":
                before = {name: _fingerprint(value) for name, value in _reachable(frame, undo, not entered)}
                entered.append((frame, before, len(sys.modules)))
            elif event == "return" and entered and entered[-1][0] is frame:
                _, before, modules = entered.pop()
                for name, value in _reachable(frame, [], not entered):
                    if name not in before and "." in name and len(sys.modules) > modules:  # an import has made it
                        continue
                    if name == "random" and before[name] != _fingerprint(value):
                        note(frame, _line_of(frame, name), "draws from a generator that netsim does not seed", _DRAW)
                    elif is_jitted(value):
                        note(frame, _line_of(frame, name), f"uses {name}, which Numba compiles", "use plain NumPy")
                    elif not _is_as_before(value, before.get(name)) or hasattr(value, "__next__"):
                        cure = (
                            _DRAW
                            if isinstance(value, np.random.Generator | np.random.RandomState)
                            else "keep it on self"
                        )
                        note(frame, _line_of(frame, name), f"changes {name}, which lies outside the agent", cure)
            elif event == "c_call" and (argument in (print, input) or _home(argument) in _OUTSIDE):
                note(frame, frame.f_lineno, f"calls {argument.__name__}", "remove that; self.record keeps a value")
        elif event == "call" and entered and frame.f_globals.get("__name__") in _OUTSIDE:
            user, module = entered[-1][0], frame.f_globals["__name__"]
            note(user, user.f_lineno, f"uses {module}", _DRAW if module == "random" else "remove that")

    previous, collecting = sys.getprofile(), gc.isenabled()
    gc.disable()  # or other objects' finalisers would run in the midst of it
    sys.setprofile(watch)
    try:
        yield found
    finally:
        sys.setprofile(previous if callable(previous) else None)
        if collecting:
            gc.enable()
        for action in reversed(undo):
            action()


def _rewinders() -> list[Callable[[], Any]]:
    """Return what puts NumPy's and Python's own generators back where they are now."""
    return [partial(np.random.set_state, np.random.get_state()), partial(random.setstate, random.getstate())]


def _home(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    return function.__module__ or (owner if isinstance(owner, type) else type(owner)).__module__


def _reachable(frame: FrameType, undo: list[Callable[[], Any]], outermost: bool) -> Iterator[tuple[str, Any]]:
    """Yield the things that a function names and that outlast it, and add to `undo` what puts each back."""
    code, known = frame.f_code, frame.f_locals
    if outermost or "random" in code.co_names:  # reading the generators is slow, and the outermost call sees any draw
        yield "random", (np.random.get_state(), random.getstate())
    named = [(name, frame.f_globals[name]) for name in code.co_names if name in frame.f_globals]
    undo += [partial(frame.f_globals.__setitem__, name, value) for name, value in named]
    undo += [partial(_forget, frame.f_globals, name) for name in code.co_names if name not in frame.f_globals]
    named += [(name, known[name]) for name in code.co_freevars if name in known and _outlasts(frame, name)]
    owners = frame.f_globals, *map(vars, type(known.get("self")).__mro__)
    for function in (owner.get(code.co_name) for owner in owners):
        if isinstance(function, FunctionType) and function.__code__ is code:
            defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
            named += [(f"default argument {n + 1}", value) for n, value in enumerate(defaults)]
    named += [("", owner) for owner in type(known.get("self")).__mro__[:-1]]
    seen: set[int] = set()
    for name, value in named:
        if id(value) in seen and isinstance(value, type | ModuleType | FunctionType):
            continue
        seen.add(id(value))
        if isinstance(value, ModuleType) and not is_users(getattr(value, "__file__", None) or _NETSIM):
            continue
        if isinstance(value, type | ModuleType | FunctionType):
            inner = [(key, vars(value)[key]) for key in code.co_names if key in vars(value)]
            inner = [(key, own) for key, own in inner if not hasattr(own, "__get__")]
            undo += [partial(_put_back, value, key, own) for key, own in inner]
            undo += [partial(_remove, value, key) for key in code.co_names if key not in vars(value)]
            named += [(f"{value.__name__}.{key}", own) for key, own in inner]
        else:
            value = getattr(value, "__self__", value)
            undo += _restorers(value)
            # Neither the agent itself, nor the machine code that Numba keeps for a function.
            if name not in code.co_freevars and not (isinstance(value, type | ModuleType) or is_jitted(value)):
                undo += _restorers(getattr(value, "__dict__", None))
            yield name, value


def _outlasts(frame: FrameType, name: str) -> bool:
    """Return whether a variable of an enclosing function is older than the call that is being watched."""
    caller = frame.f_back
    while caller is not None and not caller.f_code.co_filename.startswith(_NETSIM):
        if name in caller.f_code.co_cellvars:
            return False
        caller = caller.f_back
    return True


def _put_back(owner: Any, key: str, value: Any) -> None:
    if vars(owner)[key] is not value:
        setattr(owner, key, value)


def _forget(names: dict[str, Any], key: str) -> None:
    if not isinstance(names.get(key), ModuleType):  # a package gets its modules once, as they are imported
        names.pop(key, None)


def _remove(owner: Any, key: str) -> None:
    if key in vars(owner) and not isinstance(vars(owner)[key], ModuleType):
        delattr(owner, key)


def _restorers(value: Any, depth: int = 2) -> list[Callable[[], Any]]:
    if isinstance(value, np.random.Generator):
        return [partial(setattr, value.bit_generator, "state", value.bit_generator.state)]
    if isinstance(value, np.random.RandomState):
        return [partial(value.set_state, value.get_state())]
    if type(value) is random.Random:
        return [partial(value.setstate, value.getstate())]
    if isinstance(value, np.ndarray) and value.flags.writeable:
        return [partial(np.copyto, value, value.copy())]
    if not depth or not isinstance(value, list | deque | dict | set):
        return []
    inner = value.values() if isinstance(value, dict) else value
    refill = partial(value.extend if isinstance(value, list | deque) else value.update, copy.copy(value))
    return [refill, value.clear, *(action for own in inner for action in _restorers(own, depth - 1))]


def _is_as_before(value: Any, before: Any) -> bool:
    """Attributes that an object of SciPy's or NetworkX's has gained are caches, which reading it fills."""
    now = _fingerprint(value)
    return before.items() <= now.items() if isinstance(before, dict) and isinstance(now, dict) else before == now


def _fingerprint(value: Any) -> Any:
    if (kind := type(value)).__module__.startswith(("scipy.", "networkx.")) and getattr(value, "__dict__", None):
        keys = (key for key in vars(value) if not isinstance(getattr(kind, key, None), cached_property))
        return {key: _pickled(vars(value)[key]) for key in keys}
    return _pickled(value)


def _pickled(value: Any) -> Any:
    with suppress(Exception, Untraceable):
        return pickle.dumps(value)
    return repr(value), repr(copy.copy(getattr(value, "__dict__", None)))


def _line_of(frame: FrameType, name: str) -> int | None:
    word = name.rpartition(".")[2]
    steps = (step for step in dis.get_instructions(frame.f_code) if step.argval == word and step.positions)
    return next((step.positions.lineno for step in steps if step.positions), frame.f_lineno)
