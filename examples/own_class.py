"""A hypothesis class and an adaptive adversary of your own, in plain Python.

Run it with: python examples/own_class.py
"""

from dataclasses import dataclass
from random import Random

from demur.abstention import WindowPool
from demur.abstention.classes import VersionSpace
from demur.simulate.abstention import Rounds, play


@dataclass(frozen=True)
class Shifts(VersionSpace):
    """One stretch of the 24-hour clock is positive. It may run past midnight."""

    examples: tuple = ()

    vc_dimension = 3
    tuples = 16  # Test this many random tuples of a window, rather than all of them.

    def restrict(self, x, label):
        return Shifts(tuple(sorted({*self.examples, (x, label)})))

    def is_empty(self):
        # Once round the clock, the label may change twice.
        labels = [label for _, label in self.examples]
        changes = sum(labels[i - 1] != labels[i] for i in range(len(labels)))
        return changes > 2 or len(dict(self.examples)) < len(labels)


class NightShift:
    """Clean rows come by day. At the end, injections bisect the hour at which the shift starts."""

    space = Shifts()

    def __init__(self, rounds):
        self.rounds = rounds

    def moves(self):
        random = Random(0)
        for _ in range(self.rounds - 41):
            yield Rounds([[random.uniform(8, 18)]], [0], [False])
        yield Rounds([[2]], [1], [True])
        off, on, label = 20, 24, 0
        for _ in range(40):
            hour = (off + on) / 2
            (output,) = yield Rounds([[hour]], [label], [True])
            off, on = (off, hour) if label else (hour, on)
            label = int(output != 1)  # Bet that the learner will repeat itself.


if __name__ == "__main__":
    adversary = NightShift(rounds=300)
    learners = {
        "window pool": WindowPool(Shifts(), horizon=adversary.rounds),
        "always-predict": WindowPool.baseline(Shifts(), always_predict=True),
        "disagreement": WindowPool.baseline(Shifts(), always_predict=False),
    }
    for name, learner in learners.items():
        print(f"{name:16}{play(learner, adversary)}")
