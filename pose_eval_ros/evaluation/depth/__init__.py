"""The record columns that need a depth image."""
