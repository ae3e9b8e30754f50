"""Say plainly whether each experiment kept its promise of privacy, against each attacker.

An attack proves a leak, and its failure proves nothing. So `safe` needs a bound whose conditions hold in the scenario.
What an experiment promises, proves and assumes is read from its result: see `describe` in study/outcome.py.
"""

import math
from dataclasses import dataclass, replace

import xarray as xr

from netsim.core.errors import listing
from netsim.results.evidence import ROUNDING, SURE, Evidence, built_in, declared, falls_short, text

WORDS = ("broken", "exposed", "unknown", "held", "safe")  # from the worst news to the best
_OWN_MESSAGES = ("one_message", "with_memory")


@dataclass(frozen=True)
class Verdict:
    """`word` is one of WORDS, and `text` is a few sentences that start with it."""

    experiment: str
    against: str  # one_message, with_memory, all_links, best_test, or an eavesdropper's name
    word: str
    text: str
    left: float = math.nan  # the share of the worst target's secret that the text gives


@dataclass(frozen=True)
class Claim:
    """What an experiment promises, and how far theory backs it. The last four are words for a verdict, or empty."""

    promised: float  # the share of each secret's variance, or 0 if none is promised
    has_epsilon: bool
    proven: str  # against which attackers: "everything", one of them by name, or none
    bound: str
    assumes: str
    exposes: str
    blurred: str

    def covers(self, evidence: Evidence) -> bool:
        is_built_in = evidence.against != evidence.attacker  # and not an eavesdropper that is named like one
        return self.proven == "everything" or (self.proven == evidence.against and is_built_in)


def verdicts(final: xr.Dataset) -> list[Verdict]:
    """Return the verdicts on one experiment, from its figures at the final time."""
    name, claim = text(final, "experiment"), _claim(final)
    names = final.indexes.get("eavesdropper", [])
    figures = [final.isel(eavesdropper=place) for place in range(len(names))]
    unasked = built_in(final) if claim.promised and "privacy_left" in final else []
    every = [*unasked, *map(declared, names, figures)]
    if not math.isnan(time := float(final["diverged_at"])):
        why = f"the experiment diverged by time {time:g}."
        return [Verdict(name, one.against, "unknown", f"unknown against {one.attacker}: {why}") for one in every]

    tests = [Verdict(name, "best_test", *_best_test(final, claim))] if _audited(final) else []
    tests = [test for test in tests if test.word == "broken" or not claim.promised]  # a mask's ε restates its promise
    breached = any(one.broken for one in every) or any(test.word == "broken" for test in tests)
    if breached and claim.proven == "everything":  # then one of the bound's conditions cannot hold
        claim = replace(claim, proven="")
    # A linear attack gains from all that it hears. Another may fail on more where it succeeds on less.
    by = next((one.by for one in unasked if one.broken and one.nonlinear_attack), "")
    doubt = by and f"the {by} attack breaks the promise on an agent's own messages, and may do so on these"
    doubted = replace(claim, blurred=claim.blurred or doubt)
    found = []
    for one, own in zip(every, [None] * len(unasked) + figures, strict=True):
        if own is not None and float(own.get("schedules_watched", 0)) > 0:
            found.append(Verdict(name, one.against, *_observer(one.attacker, own)))
        elif own is not None and (word := text(own, "finding_word")):  # its attack has judged for itself
            found.append(Verdict(name, one.against, word, f"{word} against {one.attacker}: {text(own, 'finding')}."))
        else:
            found.append(
                Verdict(name, one.against, *_judge(one, claim if own is None else doubted, breached), one.left)
            )
    return tests + found


def percent(share: float, error: float = 0.0) -> str:
    """Return a share, with its standard error if that is large enough to show."""
    if 0 < share < 5e-5:
        return "<0.01%"
    digits = 2 if 0 < share < 0.01 else 1
    if round(100 * error, digits) > 0:
        return f"{100 * share:.{digits}f} ±{100 * error:.{digits}f}%"
    return f"{100 * share:.{digits}f}".removesuffix(".0") + "%"


def _audited(final: xr.Dataset) -> bool:
    return "tap_power" in final and not math.isnan(final["tap_power"])


def _claim(final: xr.Dataset) -> Claim:
    sends = "messages" not in final or bool(final["messages"].sel(fate="sent"))
    return Claim(
        float(final["promised"]),
        _audited(final) and not text(final, "neighbours"),  # with those, ε is beside the promise and not all of it
        "" if "leakage_measured_on" in final else text(final, "proven"),  # no bound carries over from a stand-in
        text(final, "bound"),
        text(final, "assumes"),
        text(final, "exposes") if sends else "",
        text(final, "blurred"),
    )


def _judge(one: Evidence, claim: Claim, breached: bool) -> tuple[str, str]:
    """Return the word and the text. `breached` says whether any attacker breaks this experiment's promise."""
    word, reason = _decide(one, claim)
    how = {"safe": ", by theory", "held": " here, with no proof"}.get(word, "")
    facts = "; ".join(filter(None, [reason, *_facts(one, claim, word)]))
    sentences = [
        f"{word} against {one.attacker}{how}: {facts}.",
        claim.bound if word == "safe" or claim.has_epsilon else "",
        claim.exposes if one.heard else "",
        "It hears only what that agent sends." if one.against in _OWN_MESSAGES and word in ("held", "unknown") else "",
        "The bound is for linear attackers."
        if claim.covers(one) and claim.proven == "one_message" and word == "broken"
        else "",
        claim.assumes if word != "broken" else "",
        f"The figure rests on {one.sample}." if one.sample and not math.isnan(one.left) else "",
        "Another attacker breaks the promise." if breached and word in ("safe", "held") else "",
    ]
    return word, " ".join(filter(None, sentences))


def _decide(one: Evidence, claim: Claim) -> tuple[str, str]:
    """Return the word, and the reason for it where the figures do not speak for themselves."""
    if one.broken:
        early = f"less than promised is left at time {one.broken_at:g}"
        return "broken", "" if one.broken_in_the_end else early
    unpromised = "" if claim.promised or claim.has_epsilon else "no share was promised"
    half = (claim.promised or 1) / 2
    # A promise leaves room for so little only where it is of a low floor, or not about this share at all.
    if one.floor < half or (one.left < half and claim.promised * one.floor < half) or (claim.exposes and one.heard):
        return "exposed", unpromised
    if not one.heard:
        return "unknown", "it heard nothing, so nothing was tested"
    if claim.covers(one) and not math.isnan(one.floor) and (claim.promised or not math.isnan(one.left)):
        return "safe", ""
    if math.isnan(one.margin):
        return "unknown", ""
    if unpromised:
        return "unknown", unpromised
    if claim.blurred:
        return "unknown", claim.blurred
    if not one.margin >= SURE * one.margin_error - ROUNDING:
        return "unknown", "the estimate is too close to the promise to tell, and more runs may settle it"
    return "held", ""


def _facts(one: Evidence, claim: Claim, word: str) -> list[str]:
    facts, whose = [], f"the {one.secret} of " + (f"agent {one.agent}" if one.agent else "each agent")
    floor = f" of its floor of {percent(one.floor)}" if one.floor < 1 else ""
    promise = f", of a promised {percent(claim.promised)}{floor}" if claim.promised and not one.floor < 1e-9 else ""
    if math.isnan(one.left) and word == "safe":
        facts.append(f"at least {percent(claim.promised)}{floor} of {whose} is left, which was not measured")
    elif math.isnan(one.left):
        known = f", but an insider's own task leaves {percent(one.floor)} of {whose}" if one.floor < 1 else ""
        facts.append(f"the attack was not measured (`attacks` is none, or a warning says why){known}")
    elif one.heard or word != "unknown":
        share = percent(one.left, one.error) + " (exact)" * one.exact
        when = " in the end" if one.broken and not one.broken_in_the_end else ""
        how = " to a linear attack" if one.exact and word == "held" else ""
        how = f" to the {one.by} attack" if one.nonlinear_attack else how
        facts.append(f"{share} of {whose} is left{when}{how}{promise}")
    if one.bare:
        agents = f"agent{'s' * (len(one.bare) > 1)} {listing(one.bare, 3)}"
        facts.append(f"nothing can hide {agents}, whom an insider's own task gives away")
    return facts


def _best_test(final: xr.Dataset, claim: Claim) -> tuple[str, str]:
    """Judge differential privacy, whose promise is that no test has more power than γe^ε + δ at the level γ."""
    level, power, bound = (float(final[f"tap_{figure}"]) for figure in ("level", "power", "bound"))
    error = math.hypot(final["tap_power_se"], final["tap_bound_se"])
    facts = f"at a level of {percent(level)} its power is {percent(power, error)}, and ε allows {percent(bound)}"
    if falls_short(bound - power, error):
        return "broken", f"broken against the best test: {facts}."
    return (
        "safe",
        f"safe against the best test, by theory: {facts}. {text(final, 'neighbours') or claim.bound}".rstrip(),
    )


def _observer(name: str, own: xr.Dataset) -> tuple[str, str]:
    """Judge an eavesdropper that infers communities, about which no experiment makes a promise."""
    index = float(own["rand_index"])
    word = "exposed" if index > 0.5 else "unknown"
    facts = f"it finds them with an adjusted Rand index of {index:.2f}, where 0 is guessing and 1 is all right"
    return word, f"{word} against {name}: nothing is promised about the communities; {facts}."
