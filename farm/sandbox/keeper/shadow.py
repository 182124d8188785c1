"""A folder that stands for a real one: links to the real entries, each copied only when it is to be written."""

import os
import stat


def link_entries(real: str, shadow: str) -> None:
    os.mkdir(shadow)
    for name in os.listdir(real) if os.access(real, os.R_OK) else ():
        os.symlink(os.path.join(real, name), os.path.join(shadow, name))


def copy_up(real: str, shadow: str, path: str) -> None:
    """Replaces each of our links on the way to `path`, which is within `shadow`."""
    for name in filter(None, path.removeprefix(shadow).split("/")):
        real, shadow = os.path.join(real, name), os.path.join(shadow, name)
        if not (os.path.islink(shadow) and os.readlink(shadow) == real and os.path.exists(real)):
            continue
        mode, made = os.stat(real).st_mode, f"{shadow}.copy-{os.getpid()}"
        if stat.S_ISDIR(mode):
            link_entries(real, made)
            os.unlink(shadow)
        elif stat.S_ISREG(mode):
            import shutil  # Slow to import, and seldom needed.

            shutil.copy2(real, made)
        else:
            return
        os.rename(made, shadow)
