"""A scenario's `users`."""

from coordinator.run.options import MAX_SECS
from coordinator.scenario.document import YamlNode
from coordinator.scenario.format import ScenarioFile
from coordinator.scenario.mistakes import Mistakes
from coordinator.scenario.settings import UserSettings
from workers.storm.census import UserStage


def read_users(file: ScenarioFile, root: YamlNode, mistakes: Mistakes) -> UserSettings | None:
    if (users := file.users) is None:
        return None
    node = root["users"]
    for key in root.keys.keys() & {"stages", "sessions", "arrivals"}:
        mistakes.add(
            root.keys[key], f"each user has its own session and pace, so {key} cannot go with users."
        )
    for key in node.keys.keys() & {"count", "ramp_secs"} if users.stages else ():
        mistakes.add(
            node.keys[key], f"the stages say how many users there are and when, so {key} cannot too."
        )
    if sum(stage.secs for stage in users.stages) > MAX_SECS:
        mistakes.add(node.keys["stages"], f"the stages last over {MAX_SECS // 86400} days in all.")
    for key in ("think_ms", "parallel", "stay_secs"):
        if isinstance(pair := getattr(users, key), list) and pair[0] > pair[1]:
            mistakes.add(node[key].place, f"{key} takes the least first, then the most.")
    return UserSettings(
        users=users.count,
        user_stages=tuple(UserStage(stage.secs, stage.users, stage.to) for stage in users.stages),
        ramp_secs=users.ramp_secs,
        think_ms=users.think_ms,
        parallel=users.parallel,
        stay_secs=users.stay_secs,
        abandon_pct=users.abandon_pct,
    )
