"""The one way in which commands write files: never over an input, another command's output or a file of the user's."""
