"""One thin module a command, with heavy imports deferred."""
