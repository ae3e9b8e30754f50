"""`netsim step`: a prompt over a Simulation. Each command's docstring is its help."""

import cmd
import inspect
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from netsim.core.errors import InputError, suggest
from netsim.core.text import printable_lines
from netsim.stepping.simulation import Simulation
from netsim.stepping.stepper import Diverged
from netsim.ui.plugins import plugin_traceback
from netsim.ui.stepping import corrupt, plot, tap, unused

_LISTED = 40  # messages or agents
_ON_AGENTS = "show", "tap", "corrupt", "cut", "restore", "crash", "recover"


class Commands:
    """The commands. They take the words that were typed."""

    def __init__(self, simulation: Simulation) -> None:
        self._sim = simulation

    def _label(self, agent: str) -> str:
        return self._sim.network.labels.get(agent, agent)

    def step(self, count: str = "1") -> None:
        """step [N]: do the next event, or the next N."""
        if not count.isdecimal():
            raise InputError(f"{count} is not a number of events; write, for example, step 10.")
        for _ in range(int(count)):
            _say((event := self._sim.step()) or "The run is over. `rewind T` goes back.")
            if event is None:
                break

    def run(self, time: str | None = None) -> None:
        """run [T]: run up to and including time T, or to the end."""
        self._sim.run(None if time is None else _time(time))
        self.show()

    def rewind(self, time: str = "0") -> None:
        """rewind [T]: go back to time T, or to the start. What you did before T stays."""
        self._sim.rewind(_time(time))
        self.show()

    def show(self, what: str | None = None) -> None:
        """show [AGENT | EAVESDROPPER | agents | messages | queues]: look at the run, or at a part of it."""
        sim = self._sim
        if what is None:
            _say(sim, *sim.eavesdroppers.values())
        elif what in sim.agents or what in sim.eavesdroppers:
            _say(*(known[what] for known in (sim.agents, sim.eavesdroppers) if what in known))
        elif what == "agents":
            errors = sorted(zip(sim.errors, sim.agents, strict=True), reverse=True)
            _say_some([f"{self._label(name)}: squared error {error:.4g}" for error, name in errors])
        elif what == "messages":
            _say_some(sim.in_flight or ["No message is in flight."])
        elif what == "queues":
            rows = [f"{a} → {b}: {len(own):,} waiting, since {own[0].sent:.8g}" for (a, b), own in sim.queues.items()]
            _say_some(rows or ["No message waits in a queue."])
        else:
            choices = ["agents", "messages", "queues", *sim.eavesdroppers, *sim.network.ids[:1000]]
            raise InputError(f"there is nothing called {what}. {suggest(what, choices)}")

    def tap(self, a: str, b: str | None = None, *targets: str) -> None:
        """tap A B [TARGET ...] | tap all: listen on a link, by default for the secrets of its two ends."""
        if b is None and a != "all":
            raise InputError("a link has two ends; write tap A B, or tap all.")
        _say(tap(self._sim, None if b is None else (a, b), targets))

    def corrupt(self, agent: str, *others: str) -> None:
        """corrupt AGENT [AGENT ...]: make insiders of these agents, together against their neighbours."""
        _say(corrupt(self._sim, [agent, *others]))

    def remove(self, name: str) -> None:
        """remove EAVESDROPPER: stop it listening."""
        self._sim.remove(name)
        _say(f"{name} has stopped listening.")

    def cut(self, a: str, b: str) -> None:
        """cut A B: make a link lose every message."""
        self._sim.cut(a, b)
        _say(f"The link {self._label(a)} – {self._label(b)} is cut.")

    def restore(self, a: str, b: str) -> None:
        """restore A B: mend a link."""
        self._sim.restore(a, b)
        _say(f"The link {self._label(a)} – {self._label(b)} works.")

    def crash(self, agent: str) -> None:
        """crash AGENT: stop an agent."""
        self._sim.crash(agent)
        _say(f"Agent {self._label(agent)} has crashed.")

    def recover(self, agent: str) -> None:
        """recover AGENT: let it go on."""
        self._sim.recover(agent)
        _say(f"Agent {self._label(agent)} is running.")

    def plot(self, file: str | None = None) -> None:
        """plot [FILE]: draw the MSD and what the eavesdroppers have learnt, as .png, .pdf or .svg."""
        plot(self._sim, path := Path(file).expanduser() if file else unused(self._sim, ".png"))
        _say(f"Drew {path}")

    def save(self, file: str | None = None) -> None:
        """save [FILE]: write a new scenario that replays what you did."""
        self._sim.save(path := Path(file).expanduser() if file else unused(self._sim, ".toml"))
        _say(f"Saved {path}")

    def help(self, command: str | None = None) -> None:
        """help [COMMAND]: explain the commands. Tab completes them, and ids; quote a name that has spaces."""
        usages = [_help(name).split(": ", 1) for name in ([command] if command else NAMES)]
        _say(*(f"{usage:{max(len(own) for own, _ in usages)}}  {meaning}" for usage, meaning in usages))

    def quit(self) -> bool:
        """quit: leave, as Ctrl-D does."""
        return True


NAMES = [name for name in vars(Commands) if not name.startswith("_")]


class Prompt(cmd.Cmd):
    """Reads commands from a terminal or a pipe. No command, however wrong, ends it or spoils the simulation."""

    def __init__(self, simulation: Simulation) -> None:
        super().__init__()
        self.sim, self.commands, self.failed = simulation, Commands(simulation), False

    def serve(self) -> bool:
        """Read commands until they end. Return whether the run went without failing."""
        self.commands.show()
        if sys.stdin.isatty():
            print("`help` lists the commands.")
        while True:
            try:
                self.cmdloop()
                return not self.failed
            except KeyboardInterrupt:
                print(f"\nInterrupted at t = {self.sim.now:g}. `quit` leaves.")

    @property
    def prompt(self) -> str:  # type: ignore[override]
        return f"t={self.sim.now:.9g}> " if sys.stdin.isatty() else ""

    def onecmd(self, line: str) -> bool:
        try:
            words = ["quit"] if line in ("EOF", "exit") else _words(line)
            return bool(words and self._command(words[0], words[1:])())
        except InputError as error:
            _say(error, file=sys.stderr)
        except Exception as error:
            if not (text := error if isinstance(error, Diverged) else plugin_traceback(error)):
                raise
            _say(text, f"Back at t = {self.sim.now:g}.", file=sys.stderr)
            self.failed = True
        return False

    def completenames(self, text: str, *_: Any) -> list[str]:
        return [f"{name} " for name in NAMES if name.startswith(text)]

    def completedefault(self, *where: Any) -> list[str]:
        text, line, start, _ = where
        command, *given = line[:start].split()
        sim, choices = self.sim, []
        if command in ("tap", "cut", "restore") and len(given) == 1 and given[0] in sim.agents:
            choices = sim.agents[given[0]].neighbours
        elif command in ("show", "tap", "corrupt", "cut", "restore", "crash"):
            extra = {"show": ["agents", "messages", "queues", *sim.eavesdroppers], "tap": [] if given else ["all"]}
            choices = [*extra.get(command, []), *sim.agents]
        elif command in ("recover", "remove"):
            choices = sim.crashed if command == "recover" else list(sim.eavesdroppers)
        return [f"{shlex.quote(choice)} " for choice in choices if choice.startswith(text)]

    complete_help = completenames

    def _command(self, name: str, words: list[str]) -> Callable[[], Any]:
        usage, network = _help(name), self.sim.network
        if name in _ON_AGENTS:  # they may be called as the events call them
            ids = {label: own for own, label in network.labels.items()}
            words = [word if word in (*network.ids, *self.sim.eavesdroppers) else ids.get(word, word) for word in words]
        try:
            bound = inspect.signature(command := getattr(self.commands, name)).bind(*words)
        except TypeError:
            raise InputError(f"that does not fit. Write {usage}") from None
        return lambda: command(*bound.args)


def _help(name: str) -> str:
    if name not in NAMES:
        raise InputError(f"there is no command {name}. {suggest(name, NAMES)}")
    return getattr(Commands, name).__doc__


def _words(line: str) -> list[str]:
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""  # a backslash may be part of a path
    try:
        return [] if line.lstrip().startswith("#") else list(lexer)
    except ValueError:
        raise InputError("a quotation mark is left open; close it.") from None


def _time(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        raise InputError(f"{word} is not a time; write a number, such as 100.") from None


def _say(*things: object, file: Any = None) -> None:
    print(*map(printable_lines, things), sep="\n", file=file, flush=True)


def _say_some(things: list[Any]) -> None:
    _say(*things[:_LISTED])
    if len(things) > _LISTED:
        _say(f"and {len(things) - _LISTED:,} more")
