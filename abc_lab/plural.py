"""A count with its noun. It imports nothing, so code that must start quickly can use it."""


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number:,} {noun}s"
