"""The controllers of KubeBlocks' kinds.

A request is validated and queued by its own controller, which writes nothing but the request. The Configuration's
controller hands the admitted ones to the engine, and the request's controller reports what the history says of them.
"""
