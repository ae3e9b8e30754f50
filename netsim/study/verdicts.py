"""Say plainly whether each experiment kept its promise of privacy."""

import math
from dataclasses import dataclass

import xarray as xr

_ATTACKS = {"one_message": "one message", "with_memory": "an attacker with memory"}


@dataclass(frozen=True)
class Verdict:
    """`word` is "broken", "safe" where theory gives a bound, "held" where an attack merely failed, or "unknown"."""

    experiment: str
    against: str  # one_message, with_memory, or an eavesdropper's name
    word: str
    text: str


def verdicts(final: xr.Dataset) -> list[Verdict]:
    """Return the verdicts on one experiment, from its figures at the final time."""
    promised, proven, name = float(final["promised"]), final["proven"].item(), str(final["experiment"].item())
    if not promised or "privacy_left" not in final or not math.isnan(final["diverged_at"]):
        return []
    found = []
    for attack, title in _ATTACKS.items():
        left, error = (float(final[key].sel(attack=attack)) for key in ("privacy_left", "privacy_left_se"))
        facts = f"{promised:.0%} was promised, and {left:.1%} ± {error:.1%} is left"
        found.append(
            Verdict(name, attack, *_judge(left - promised, error, proven in ("everything", attack), title, facts))
        )
    for eavesdropper in final.indexes.get("eavesdropper", []) if "margin" in final else []:
        own = final.sel(eavesdropper=eavesdropper)
        facts = ""
        if own["left"].notnull().any():
            worst = own.isel(target=int((own["left"] - promised * own["floor"]).argmin("target")))
            floor = f" of a floor of {float(worst['floor']):.1%}" if worst["floor"] < 1 else ""
            left, target = float(worst["left"]), worst["target"].item()
            facts = f"{promised:.0%}{floor} was promised, and {left:.1%} is left of agent {target}"
        judged = _judge(float(own["margin"]), float(own["margin_se"]), proven == "everything", eavesdropper, facts)
        found.append(Verdict(name, eavesdropper, *judged))
    return found


def _judge(margin: float, error: float, proven: bool, attacker: str, facts: str) -> tuple[str, str]:
    """An attack proves a leak, by three standard errors. Its failure proves nothing."""
    if margin < -3 * error - 1e-6:
        return "broken", f"broken against {attacker}: {facts}."
    if math.isnan(margin):
        return (
            ("safe", f"safe against {attacker}, by theory; not measured.")
            if proven
            else ("unknown", f"not measured against {attacker}.")
        )
    if proven:
        return "safe", f"safe against {attacker}, by theory: {facts}."
    return "held", f"held against {attacker} here, with no proof: {facts}."
