"""The largest input that abc_lab takes. Anything larger is refused before it is expanded."""

MAX_RUNS = 5_000_000
MAX_RANGE_SIZE = 2_000_000
# Linux refuses a single argument of 128 KiB, and a shell command is one argument.
MAX_COMMAND_BYTES = 100_000
MAX_OUTPUT_BYTES = 1 << 30
# Counted after decompression.
MAX_IMPORT_BYTES = 1 << 30
