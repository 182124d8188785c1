"""Has the kernel refuse every write outside the scratch folder."""

import os
import struct

from farm.sandbox.keeper import linux
from farm.sandbox.keeper.namespaces import DEVICES

SHARED_MEMORY = "/dev/shm"
WRITABLE_DEVICES = (*DEVICES, "/dev/ptmx", "/dev/pts")
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITE_FILE, _REMOVE_AND_MAKE, _MOVE, _TRUNCATE = 1 << 1, 0b1_1111_1111 << 4, 1 << 13, 1 << 14
_OWN_SIGNALS_ONLY = 2


def restrict(scratch: str) -> None:
    version = linux.call("syscall", _CREATE_RULESET, None, 0, 1, about="Landlock")
    file_rights = _WRITE_FILE | _TRUNCATE * (version >= 3)
    rights = file_rights | _REMOVE_AND_MAKE | _MOVE * (version >= 2)
    handled = struct.pack("3Q", rights, 0, _OWN_SIGNALS_ONLY * (version >= 6))
    ruleset = linux.call("syscall", _CREATE_RULESET, handled, len(handled), 0, about="Landlock")
    for path in filter(os.path.exists, (scratch, SHARED_MEMORY, *WRITABLE_DEVICES)):
        granted = file_rights if path in WRITABLE_DEVICES else rights
        rule = struct.pack("=Qi", granted, os.open(path, os.O_PATH))
        linux.call("syscall", _ADD_RULE, ruleset, 1, rule, 0, about=f"Landlock for {path}")
    linux.call("syscall", _RESTRICT_SELF, ruleset, 0, about="Landlock")
