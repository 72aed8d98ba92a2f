"""Times contenders in turn, so that drift in the machine's speed falls on all of them alike."""

import statistics
import timeit
from collections.abc import Callable, Mapping

Contender = Callable[[], object]
# Makes that many calls, and returns the seconds that they took.
Stopwatch = Callable[[Contender, int], float]

# Long enough to dwarf the clock's own cost, and short enough for many turns.
_TURN_SECONDS = 0.002
# OpenMP's threads spin for some milliseconds after PyTorch's turn, on cores that the next needs.
_SETTLE_SECONDS = 0.025


def wall_clock(contender: Contender, calls: int) -> float:
    return timeit.timeit(contender, number=calls)


def settled_clock(contender: Contender, calls: int) -> float:
    """Times calls once the contender has had the cores to itself for a while."""
    spent = wall_clock(contender, 1)
    if spent > 10 * _SETTLE_SECONDS:  # too long for the start to matter
        return spent * calls
    while spent < _SETTLE_SECONDS:
        spent += wall_clock(contender, 1)
    return wall_clock(contender, calls)


def race(
    contenders: Mapping[str, Contender],
    seconds: float = 0.3,
    min_rounds: int = 5,
    stopwatch: Stopwatch = wall_clock,
    warm_each_turn: bool = True,
) -> dict[str, float]:
    """The median seconds for one call of each contender, over rounds that last `seconds` in all.

    With `warm_each_turn`, a turn starts with an untimed call, which brings the contender's own data
    back into the cache and wakes its threads.
    """
    calls = {}
    for name, contender in contenders.items():
        contender()
        once = min(stopwatch(contender, 1), stopwatch(contender, 1))
        calls[name] = max(1, int(_TURN_SECONDS / max(once, 1e-7)))

    samples: dict[str, list[float]] = {name: [] for name in contenders}
    order = list(contenders)
    deadline = timeit.default_timer() + seconds
    rounds = 0
    while rounds < min_rounds or timeit.default_timer() < deadline:
        for name in order:
            if warm_each_turn:
                contenders[name]()
            samples[name].append(stopwatch(contenders[name], calls[name]) / calls[name])
        order.reverse()  # so that nobody always follows the same contender
        rounds += 1
    return {name: statistics.median(times) for name, times in samples.items()}
