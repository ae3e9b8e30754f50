"""The events that wait, as rows of (time, rank, slot), ordered by both. Row 0 holds how many they are.

With `push` and `pop` the rows are a binary heap. Events that come in order, as projections do, `join` and `leave` a
ring instead, and row 0 also holds how far its head has moved.
"""

from netsim.core.kernel import Array, kernel, unsigned

TIME, RANK, SLOT = range(3)


@kernel
def first(events: Array) -> int:
    """Return the row of the next event."""
    return unsigned(1 + events[0, 1])


@kernel
def join(ring: Array, time: int, rank: int) -> None:
    place = 1 + ring[0, 1] + ring[0, 0]
    _put(ring, unsigned(place - (len(ring) - 1) * (place >= len(ring))), time, rank, 0)
    ring[0, 0] += 1


@kernel
def leave(ring: Array) -> None:
    ring[0, 0] -= 1
    ring[0, 1] = (ring[0, 1] + 1) * (ring[0, 1] + 2 < len(ring))


@kernel
def _precedes(heap: Array, a: int, time: int, rank: int) -> bool:
    return (heap[a, TIME] < time) | ((heap[a, TIME] == time) & (heap[a, RANK] < rank))


@kernel
def _put(heap: Array, place: int, time: int, rank: int, slot: int) -> None:
    heap[place, TIME], heap[place, RANK], heap[place, SLOT] = time, rank, slot


@kernel
def _rise(heap: Array, place: int, time: int, rank: int, slot: int) -> None:
    while place > 1 and not _precedes(heap, place >> 1, time, rank):
        _put(heap, place, heap[place >> 1, TIME], heap[place >> 1, RANK], heap[place >> 1, SLOT])
        place >>= 1
    _put(heap, place, time, rank, slot)


@kernel
def push(heap: Array, time: int, rank: int, slot: int) -> None:
    heap[0, 0] += 1
    _rise(heap, heap[0, 0], time, rank, slot)


@kernel
def pop(heap: Array) -> None:
    """Drop the first entry. The last one, which takes its place, mostly belongs low down, so the gap sinks first."""
    place, last = 1, heap[0, 0]
    heap[0, 0] -= 1
    while 2 * place < last:
        child, sibling = 2 * place, min(2 * place + 1, last - 1)
        child += _precedes(heap, sibling, heap[child, TIME], heap[child, RANK])
        _put(heap, place, heap[child, TIME], heap[child, RANK], heap[child, SLOT])
        place = child
    _rise(heap, place, heap[last, TIME], heap[last, RANK], heap[last, SLOT])
