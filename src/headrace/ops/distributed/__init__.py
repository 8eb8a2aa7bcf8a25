"""Operators that talk to other processes. In a process that is alone, a ring's have one rank."""
