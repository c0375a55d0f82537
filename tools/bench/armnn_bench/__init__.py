"""Checks and times armnn-run from outside, through its command line."""
