"""The abc-lab command."""
