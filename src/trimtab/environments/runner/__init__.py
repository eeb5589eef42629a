"""The runner: a program that carries out one step, in a Job or as the operator's child. See `runs` for the protocol."""
