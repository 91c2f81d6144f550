"""Random draws that are the same on every system."""

from collections import deque

SEED_LIMIT = 2**30


class Generator:
    """glibc's `random`, after `srandom(seed)`."""

    def __init__(self, seed: int) -> None:
        state = [seed or 1]
        for _ in range(30):
            state.append(16807 * state[-1] % (2**31 - 1))
        self._state = deque(state + state[:3], maxlen=31)
        for _ in range(310):
            self.random()

    def random(self) -> int:
        state = self._state
        value = (state[0] + state[-3]) & 0xFFFFFFFF
        state.append(value)
        return value >> 1

    def draw(self, count: int, size: int) -> list[int]:
        """Draw `count` of the positions 0 to `size` - 1, as popping from a list would.

        Popping takes quadratic time on a large family, so a Fenwick tree counts what is left.
        """
        span = 1 << size.bit_length()
        # Positions past `size` count as present; no index reaches them.
        left = [node & -node for node in range(span)]
        steps = [span >> shift for shift in range(1, span.bit_length())]
        drawn = []
        for remaining in range(size, size - count, -1):
            index = self.random() % remaining
            position = 0
            for step in steps:
                below = left[position + step]
                if below <= index:
                    index -= below
                    position += step
                else:
                    left[position + step] = below - 1
            drawn.append(position)
        return drawn
