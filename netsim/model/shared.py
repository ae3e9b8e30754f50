"""Values that two agents each hold a copy of: the cells of a table, or the flows on links."""

import numpy as np
from scipy import sparse

from netsim.core.kernel import Array
from netsim.model.constraints import Constraints, ties
from netsim.model.prior import Prior, from_factor


def shared_values(
    places: Array, sign: int, mean: Array, factor: sparse.sparray, starts: Array
) -> tuple[Constraints, Prior]:
    """Return the constraints that copies agree (Wang et al., eq. 106b), and the prior of values mean + factor × z.

    `places`, of shape (values, 2), has the coordinates of both copies. The first holds the value times `sign`.
    """
    count = len(places)
    entries = (np.tile([sign, 1.0], count), (places.ravel(), np.arange(count).repeat(2)))
    copy = sparse.csr_array(entries, shape=(starts[-1], count))
    owners = np.arange(len(starts) - 1).repeat(np.diff(starts))
    agree = ties(places, np.tile([1.0, -sign], (count, 1)), np.zeros((count, 1)), starts)
    return agree, from_factor(copy @ mean, copy @ factor, owners)
