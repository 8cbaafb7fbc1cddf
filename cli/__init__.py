"""The `jobcast` command. Modules import what is slow inside their commands, so that help is quick."""
