"""Build an experiment's rules, and let theory design its noise where the mechanism asks for that."""

from dataclasses import replace

import numpy as np

from netsim.agents.experiment import Protocol, build_protocol
from netsim.bus.timing import Timing
from netsim.core.errors import InputError, NoTheory
from netsim.core.registry import is_built_in
from netsim.engine.schedule import play
from netsim.model.base import Model
from netsim.scenario.experiments import Experiment
from netsim.theory.curves import Costs
from netsim.theory.design import design_powers
from netsim.theory.rules import Rules


def prepare(model: Model, timing: Timing, experiment: Experiment) -> Protocol:
    """Return an experiment's rules, with the noise powers that only theory can give."""
    protocol = build_protocol(model, experiment)
    mechanism = protocol.mechanism
    mechanism.check_scale(np.cumprod([1.0, *(event.scale for event in timing.script)]).min())
    mechanism.notes += mechanism.doubts(timing)
    if mechanism.designed:
        try:  # the promise is about tasks that follow the prior, even where the user's numbers fix them
            designed = Protocol(model.twin(), experiment, protocol.agent, mechanism.on(model.twin()))
            if designed.linearity.nonlinear:  # for such a plugin, its base
                designed = replace(designed, agent=next(filter(is_built_in, protocol.agent.__mro__)))
            Costs(designed, timing)
            mechanism.powers = design_powers(Rules(designed, play), timing)
        except NoTheory as reason:
            raise InputError(
                f'experiment.{experiment.name}.noise is "{mechanism.label}", which needs exact moments, but {reason}; '
                'use "limit".'
            ) from None
    return protocol
