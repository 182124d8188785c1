"""The class that Ray runs. It travels by value, so that it can say what a node lacks."""

from typing import Any


def actor_class() -> type:
    # Made in a function so that Ray pickles its code. It may name nothing of ours from outside its body.
    class GauntletFarmActor:
        async def start(self, version: str, worker_class: bytes, token: str | None) -> dict[str, Any]:
            import os
            import platform
            import sys

            import ray

            about = {
                "node": ray.util.get_node_ip_address(),
                "node_id": ray.get_runtime_context().get_node_id(),
            }
            about |= {"pid": os.getpid(), "python": platform.python_version(), "version": None}
            # Ray puts the user's directory first, and `workers` or `farm` may well be folders in it.
            marker = os.path.join("coordinator", "pool", "host.py")
            homes = [folder for folder in sys.path if os.path.isfile(os.path.join(folder, marker))]
            sys.path[:0] = homes[:1]
            try:
                import farm
                from coordinator.pool.host import Host

                about["version"] = farm.__version__
                if farm.__version__ == version:
                    self._host = Host(worker_class, token)
            except (ImportError, AttributeError) as error:
                about |= {"version": None, "problem": str(error)}
            return about

        async def beat(self, token: str | None, leased: bool) -> bool:
            return self._host.beat(token, leased)

        async def call(self, request: bytes) -> bytes:
            return await self._host.call(request)

    return GauntletFarmActor
