"""The part of `Results` that shows something."""


class Views:
    pass
