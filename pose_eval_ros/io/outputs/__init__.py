"""Safe file output for all commands: never overwrites an input, another command's output or a user's own file."""
