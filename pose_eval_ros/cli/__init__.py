"""The `pose-eval` commands, one module each. Heavy imports wait until a command runs."""
