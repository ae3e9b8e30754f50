"""Which experiment to pick and why, in a few sentences, and always against learning alone."""

import math
from collections.abc import Generator, Iterator

import xarray as xr

from netsim.core.errors import listing
from netsim.results.cases import Case
from netsim.results.evidence import text
from netsim.results.goal import Standings, describe
from netsim.results.readings import PRIVACY, Reading, alone, reading, strongest
from netsim.results.variables import DECIBELS, accuracy, shown, variable
from netsim.results.wording import amount, attacker, in_sentence

_NAMED = 4  # other experiments, at most


def conclusion(result: xr.Dataset, every: list[Case], ranked: Standings | None) -> str:
    """Return the conclusion on a result's cases: by its goal, or else by accuracy among those that keep a promise."""
    judge = _Judge(result, every, ranked)
    if ranked and ranked.problem:
        sentences = [f"The goal cannot be judged on this result: {ranked.problem}", *judge.by_promises()]
    else:
        sentences = list(judge.by_goal(ranked) if ranked else judge.by_promises())
    return " ".join(filter(None, sentences))


class _Judge:
    def __init__(self, result: xr.Dataset, every: list[Case], ranked: Standings | None) -> None:
        # A goal that aims at another measure of error, which learning alone has too, is compared by that one.
        by_aim = ranked and not ranked.problem and variable(ranked.aim).measures_error
        self.measure = variable(ranked.aim) if ranked and by_aim else accuracy(result)
        self.sign, self.every = -1 if self.measure.better == "higher" else 1, every
        self.scores = {case: reading(case.final, self.measure.name, self.sign) for case in every}
        known = [case for case in every if not case.diverged and not math.isnan(self.scores[case].value)]
        self.ordered = sorted(known, key=lambda case: self.sign * self.scores[case].value)
        self.lone = [case for case in every if case.is_alone]

    def by_goal(self, ranked: Standings) -> Iterator[str]:
        """Name the best case that meets the goal, those that tie with it, and what ruled out the others."""
        if (best := ranked.best) is None:
            yield "No experiment meets the goal."
            if together := [case for case in self.ordered if not case.is_alone]:
                yield f"The most accurate is {together[0].quoted}."
                yield self._accuracy(together[0])
        else:
            aim = f"the {'lowest' if ranked.sign > 0 else 'highest'} {in_sentence(ranked.aim)}"
            if ranked.aim != self.measure.name:
                aim += f" ({amount(ranked.aim, best.score.value, best.score.error, best.case.final)})"
            bounded = ranked.goal.at_least or ranked.goal.at_most
            yield from self._pick(best.case, f"has {aim}{' of those that meet the goal' if bounded else ''}")
            yield from (f"It {doubt}, but within its standard errors." for doubt in best.doubts)
            yield from _ties(best.case, [entry.case for entry in ranked.entries if ranked.outcome(entry) == "ties"])
        clauses: dict[str, str] = {}
        for entry in ranked.entries:  # from the best on, so that each experiment is named by its most tempting case
            if entry.failures:
                more = sum(bool(own.failures) and own.case.name == entry.case.name for own in ranked.entries) - 1
                also = f" (and {more:,} more of its points fail{'s' * (more == 1)})" if more else ""
                clauses.setdefault(entry.case.name, f"{entry.case.quoted} {entry.failures[0]}{also}")
                if len(clauses) > _NAMED:
                    break
        yield _joined("Ruled out: ", list(clauses.values()))
        worse = [entry for entry in ranked.entries if ranked.outcome(entry) == "worse" and not entry.case.is_alone]
        if worse:
            second = worse[0].case
            yield f"Next is {second.quoted}, which {describe(ranked.aim, worse[0].score, second.final)}."

    def by_promises(self) -> Iterator[str]:
        """Name the most accurate case that keeps a promise of privacy or, if none is made, of all."""
        together = [case for case in self.ordered if not case.is_alone]
        promising = [case for case in self.every if not case.is_alone and case.promises]
        keeping = [case for case in together if case.promises and not _against(case, "broken")]
        pick = None
        if keeping:
            least = min(map(_doubt, keeping))
            pool = [case for case in keeping if _doubt(case) == least]
            why = "is the most accurate of those that promise privacy and do not break it"
            why = why if len(keeping) > 1 else "is the only one that promises privacy and does not break it"
            pick = yield from self._best_of(pool, why if pool == keeping else f"{why}, and have the best verdicts")
        elif promising:
            yield "No experiment keeps its promise of privacy, so to keep the secrets, learn alone."
        elif together:
            pick = yield from self._best_of(together, "is the most accurate" if len(together) > 1 else "")
        elif self.ordered:
            yield f"Only learning alone has a result: it {self._has(self.ordered[0])}."
        else:
            yield "There is nothing to pick: no experiment has a result."
        if promising and together and together[0] is not pick:
            top = together[0]
            if not (pick and self.scores[top].ties(self.scores[pick])) and self._beats_alone(top):
                leak = self._versus(top) * (pick is None)
                leak += f", but {describe(PRIVACY, left, top.final)}" if (left := strongest(top.final)).attacker else ""
                yield f"If privacy does not matter, {top.quoted} is the most accurate: it {self._has(top)}{leak}."
        if not promising and pick:
            yield self._most_private(together, pick) or self._least_exposed(together, pick)
        broken = [case for case in promising if _against(case, "broken")]
        yield _some("The promise is broken by ", broken, self.every)
        yield _some("Diverged: ", [case for case in self.every if case.diverged], self.every)

    def _best_of(self, pool: list[Case], why: str) -> Generator[str, None, Case]:
        """Pick the most accurate case or, of those that tie with it, one that is clearly more private."""
        pick, tied = pool[0], [case for case in pool if self.scores[case].ties(self.scores[pool[0]])]
        private = max(tied, key=lambda case: _privacy(case).value)
        if _more_private(private, pick):
            pick, why = private, f"{why}, and the most private of those that tie"
        yield from self._pick(pick, why)
        yield from _ties(pick, [case for case in tied if case is not pick])
        return pick

    def _pick(self, case: Case, why: str) -> Iterator[str]:
        if case.is_alone:
            yield f"Pick {case.quoted}, which is learning alone: it {why}."
            yield f"It {self._has(case)}."
            return
        if self._beats_alone(case):
            yield f"Pick {case.quoted}{f': it {why}' if why else ''}."
        else:
            yield "Learn alone: that sends nothing, and is at least as accurate."
            yield f"Of those that cooperate, {case.quoted} {why or 'is the only one'}."
        yield self._accuracy(case)
        yield self._worse_than_alone(case)
        own = [other for other in self.every if other.name == case.name]
        if len(own) > 1 and (wins := sum(not other.diverged and self._beats_alone(other) for other in own)) < len(own):
            yield f"“{case.name}” beats learning alone at {wins:,} of its {len(own):,} points."
        yield from _on_privacy(case)
        yield text(case.final, "assumes")
        yield _on_energy(case)

    def _worse_than_alone(self, case: Case) -> str:
        """Name the other measures of error by which a case that beats learning alone does not."""
        clauses = []
        for own in shown(case.final) if self._beats_alone(case) else ():
            if own.measures_error and own.better == "lower" and own.name != self.measure.name:
                found, lone = reading(case.final, own.name), alone(case, self.lone, own.name)
                if found.value > lone.value and not found.ties(lone):
                    ours, theirs = (amount(own.name, one.value, 0.0, case.final) for one in (found, lone))
                    clauses.append(f"{in_sentence(own.name)} ({theirs} against {ours})")
        return f"But learning alone has the lower {' and '.join(clauses)}." if clauses else ""

    def _has(self, case: Case) -> str:
        return describe(self.measure.name, Reading(self.scores[case].value), case.final)

    def _accuracy(self, case: Case) -> str:
        return f"It {self._has(case)}{self._versus(case)}."

    def _alone(self, case: Case) -> Reading:
        return alone(case, self.lone, self.measure.name, self.sign)

    def _beats_alone(self, case: Case) -> bool:
        own, lone = self.scores[case], self._alone(case)
        return math.isnan(lone.value) or (self.sign * own.value < self.sign * lone.value and not own.ties(lone))

    def _versus(self, case: Case) -> str:
        own, lone, name = self.scores[case], self._alone(case), self.measure.name
        if math.isnan(lone.value):
            return " (learning alone has no figure to compare)"
        yardstick = f"learning alone ({amount(name, lone.value, 0.0, case.final)})"
        if own.ties(lone):
            return f", which ties with {yardstick}"
        way = "better" if self._beats_alone(case) else "worse"
        if variable(name).unit == DECIBELS and min(own.value, lone.value) > 0:
            way = f"{abs(10 * math.log10(own.value / lone.value)):.1f} dB {way}"
        return f", which is {way} than {yardstick}"

    def _most_private(self, pool: list[Case], pick: Case) -> str:
        private = max(pool, key=lambda case: _privacy(case).value)
        if not _more_private(private, pick):
            return ""
        leak = describe(PRIVACY, strongest(private.final, insiders=False), private.final)
        return f"The most private is {private.quoted}, which {leak}, and {self._has(private)}."

    def _least_exposed(self, pool: list[Case], pick: Case) -> str:
        exposed = set(_against(pick, "exposed"))
        for case in pool if exposed else []:
            if not exposed & set(_against(case, "exposed")):
                return f"{case.quoted} escapes that verdict, and {self._has(case)}."
        return ""


def _against(case: Case, word: str) -> list[str]:
    """Return the attackers against whom a case has this verdict."""
    return [own.against for own in case.verdicts if own.word == word]


def _doubt(case: Case) -> tuple[int, int]:
    return len(_against(case, "exposed")), len(_against(case, "unknown"))


def _privacy(case: Case) -> Reading:
    """Return what is surely left to outsiders. An insider's floor would hide the differences between experiments."""
    found = strongest(case.final, insiders=False)
    return Reading(0.0) if found.unmeasured or math.isnan(found.value) else found


def _more_private(one: Case, other: Case) -> bool:
    more, less = _privacy(one), _privacy(other)
    return more.value > less.value + 0.01 and not more.ties(less)


def _on_privacy(case: Case) -> Iterator[str]:
    least, outside = strongest(case.final), strongest(case.final, insiders=False)
    opening = "It" if case.promises else "It promises no privacy, and"
    if least.attacker:
        also = f", and {describe(PRIVACY, outside, case.final).partition(' ')[2].replace(' of a secret hidden', '')}"
        both = outside.attacker not in ("", least.attacker) and outside.value > least.value + 0.05
        yield f"{opening} {describe(PRIVACY, least, case.final)}{also if both else ''}."
    if least.unmeasured:
        yield f"What {least.unmeasured} learns was not measured."
    if (sample := text(case.final, "sample")) and text(case.final, "proven") != "everything":
        yield f"The wiretaps hear only {sample}, and one that hears all may learn more."
    if not case.final["promised"]:  # a promise that is not a share needs spelling out
        epsilon = float(case.final.get("epsilon", math.nan))
        spelt_out = f"It gives ε = {epsilon:g}. {text(case.final, 'neighbours')}" * (not math.isnan(epsilon))
        yield text(case.final, "bound") or spelt_out
    if _against(case, "broken"):
        yield "Its own promise is broken."
    elif exposed := _against(case, "exposed"):
        yield f"Its verdict is “exposed” against {listing(map(attacker, exposed), 3)}."
    yield case.exposes


def _on_energy(case: Case) -> str:
    """Say what a run costs, and whose battery runs out first if all are alike."""
    final = case.final
    if not float(final.get("energy", 0)) > 0:
        return ""
    joules, errors = final["energy_by_agent"], final["energy_by_agent_se"].fillna(0)
    worst = joules.argmax("agent")
    tied = joules["agent"][
        joules >= joules[worst] * (1 - 1e-9) - 2 * (errors**2 + errors[worst] ** 2) ** 0.5
    ].values.tolist()
    total, most = (amount("energy", float(value), 0.0, final) for value in (final["energy"], joules[worst]))
    if len(tied) == joules.count():
        return f"A run costs {total}, and all agents spend alike ({most} each)."
    who = (
        f"battery of agent {tied[0]} dies first ({most})"
        if len(tied) == 1
        else f"batteries of agents {listing(tied, 4)} die first ({most} each)"
    )
    return f"A run costs {total}, and the {who}."


def _ties(pick: Case, tied: list[Case]) -> Iterator[str]:
    yield _joined("Tied with it, within the standard errors: ", [case.quoted for case in tied])
    joules = {case: float(case.final.get("energy", math.nan)) for case in (pick, *tied)}
    if joules[cheapest := min(joules, key=joules.__getitem__)] < 0.95 * joules[pick]:
        yield f"{cheapest.quoted} needs {1 - joules[cheapest] / joules[pick]:.0%} less energy."


def _some(opening: str, chosen: list[Case], every: list[Case]) -> str:
    """Name the experiments of some cases, and at how many of their points where that is not all."""
    clauses = []
    for name in dict.fromkeys(case.name for case in chosen):
        own, total = [case for case in chosen if case.name == name], sum(case.name == name for case in every)
        some = own[0].quoted if len(own) == 1 else f"“{name}” at {len(own):,} of its {total:,} points"
        clauses.append(f"“{name}”" if len(own) == total else some)
    return _joined(opening, clauses)


def _joined(opening: str, clauses: list[str]) -> str:
    return f"{opening}{'; '.join(clauses[:_NAMED])}{'; and others' if clauses[_NAMED:] else ''}." if clauses else ""
