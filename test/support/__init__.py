"""Generators, plain references and process helpers that the tests share."""
