"""The defaults that several packages need, and the largest input that abc_lab takes."""

DEFAULT_TIMEOUT = 300  # seconds per run
OK_EXIT_CODES = (0, 10, 20, 30)

# Anything larger is refused before it is expanded.
MAX_RUNS = 5_000_000
MAX_RANGE_SIZE = 2_000_000
MAX_COMMITS = 1000  # in a history, of which each is built
# Linux refuses a single argument of 128 KiB, and a shell command is one argument.
MAX_COMMAND_BYTES = 100_000
MAX_OUTPUT_BYTES = 1 << 30
# Counted after decompression.
MAX_IMPORT_BYTES = 1 << 30
# An archive may unpack to this allowance plus so many times its own size.
ARCHIVE_ALLOWANCE_BYTES = 256 << 20
MAX_ARCHIVE_RATIO = 50
MAX_ARCHIVE_INDEX_BYTES = 32 << 20  # its list of files
# Configurations. A race holds every pair in memory, and a ranking tests every pair.
MAX_RACED = 1000
MAX_RANKED = 500
