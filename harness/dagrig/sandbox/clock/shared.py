"""A number that a process and its forks all see change."""

import mmap


class SharedNumber:
    def __init__(self) -> None:
        self._cell = memoryview(mmap.mmap(-1, 8)).cast("d")

    @property
    def value(self) -> float:
        return self._cell[0]

    @value.setter
    def value(self, number: float) -> None:
        self._cell[0] = number
