"""The `doomfast` command."""
