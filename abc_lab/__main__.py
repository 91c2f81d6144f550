"""`python -m abc_lab` is the abc-lab command."""

from abc_lab.ui.cli import main

main()
