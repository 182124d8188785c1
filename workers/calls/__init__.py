"""The one form of a call that uses an earlier reply. Scenarios, learning, storms and the fuzzer all share it."""

from workers.calls.call import Call
from workers.calls.scope import NAME_PREFIX, Scope, new_tag

__all__ = ["NAME_PREFIX", "Call", "Scope", "new_tag"]
