"""The I/O of reconfiguration.

A request is validated and queued by its own controller, which writes nothing but the request. The Configuration's
controller does every change, whoever began it, one at a time. Each reads the other's status.
"""
