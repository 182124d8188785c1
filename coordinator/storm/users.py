"""From flags and a scenario to a crowd: how many users there are over time, and how each behaves."""

from dataclasses import dataclass, fields, replace
from typing import Any

from coordinator.reports.storm.report import UserStageRun
from coordinator.reports.text import plural
from coordinator.run.context import Run
from coordinator.run.options import Options
from coordinator.scenario import Scenario
from coordinator.scenario.settings import UserSettings, span
from coordinator.scenario.user_args import personalize
from coordinator.storm.eras import tell_of_sessions
from coordinator.storm.loads import DEFAULT_SECS
from coordinator.storm.options import CapacityOptions, StormOptions, TrafficOptions
from coordinator.storm.planning import Planned
from farm.client import FarmError, Stdio
from workers.storm.census import Census, UserStage
from workers.storm.plan import Habits, Load

DEFAULT_THINK_MS = (500.0, 1500.0)
_WARMING_USERS = 8
_USERS_PER_ACTOR, _CALLS_PER_ACTOR, _BUSY_USERS_PER_ACTOR = 5000, 3000, 32


@dataclass(frozen=True, slots=True)
class UserPlan:
    habits: Habits
    census: Census

    @property
    def useful_actors(self) -> int:
        users, think_secs = self.census.peak, sum(self.habits.think_secs) / 2
        by_calls = users * self.habits.parallel[1] / max(_BUSY_USERS_PER_ACTOR, _CALLS_PER_ACTOR * think_secs)
        return 1 + int(max(by_calls, users / _USERS_PER_ACTOR))

    def described(self) -> dict[str, Any]:
        """The keys of the report's `run`."""
        habits = self.habits
        return {
            "users": self.census.peak,
            "user_stages": tuple(
                UserStageRun(stage.secs, stage.users, stage.to) for stage in self.census.stages
            ),
            "think_ms": habits.think_ms,
            "parallel": habits.parallel,
            "stay_s": habits.stay_secs,
        }

    def loads(self, options: StormOptions) -> tuple[Load, Load]:
        """The warm-up and the measured load. The users who are to be there from the start come in the warm-up."""
        census, first = self.census, self.census.stages[0].users
        warming = Census((UserStage(options.warmup_secs, first or min(census.peak, _WARMING_USERS)),))
        census = replace(census, present=first if options.warmup_secs else 0)
        return Load(options.warmup_secs, None, users=warming), Load(
            census.secs, None, options.requests, users=census
        )


def settings_of(options: TrafficOptions, scenario: Scenario | None) -> UserSettings:
    """Flags override the file."""
    given = {each.name: getattr(options, each.name, None) for each in fields(UserSettings)}
    flags = {name: value for name, value in given.items() if value is not None and value != ()}
    written = (scenario and scenario.users) or UserSettings()
    if flags.keys() & {"users", "user_stages"}:
        written = replace(written, users=None, user_stages=())
    if "user_stages" in flags:
        written = replace(written, ramp_secs=None)
    return replace(written, **flags)


def plan_users(run: Run[StormOptions], scenario: Scenario | None) -> UserPlan | None:
    """None if the load is not one of users."""
    options = run.options
    settings = settings_of(options, scenario)
    other_load = options.rate or options.stages or options.concurrency
    if not (settings.users or settings.user_stages) or (
        other_load and not (options.users or options.user_stages)
    ):
        refuse_habits(options, "--users")
        if scenario and scenario.users and not other_load:
            raise FarmError(
                "The scenario does not say how many users there are. Give it a count, or give --users."
            )
        return None
    if options.rate or options.stages or (scenario and scenario.stages):
        raise FarmError("Users set their own pace, so a rate or stages of rates cannot go with them.")
    if settings.user_stages and (options.duration_secs or options.requests or settings.ramp_secs is not None):
        raise FarmError(
            "Stages of users set the time, so --duration-secs, --requests and --ramp-secs cannot go with them. "
            "--users replaces them."
        )
    census = Census(tuple(settings.user_stages) or _stages(settings, options))
    if not census.peak:
        raise FarmError("Nothing to test: every stage has 0 users.")
    return UserPlan(habits_of(run, scenario, census.peak), census)


def habits_of(run: Run[TrafficOptions], scenario: Scenario | None, seats: int) -> Habits:
    options = run.options
    if options.concurrency or options.sessions or options.arrivals:
        raise FarmError(
            "Each user has a session and a pace of its own, so --concurrency, --sessions and --arrivals cannot go "
            "with users. --parallel has each make several calls at once."
        )
    settings = settings_of(options, scenario)
    least, most = span(DEFAULT_THINK_MS if settings.think_ms is None else settings.think_ms)
    if settings.abandon_pct and not (settings.stay_secs or settings.user_stages):
        raise FarmError(
            "--abandon-pct is for users who leave during the run, so it needs --stay-secs or stages."
        )
    if isinstance(run.target, Stdio):
        raise FarmError("Users need HTTP: a server on stdio has just the one session.")
    fewest, most_calls = span(settings.parallel or 1)
    return Habits(
        seats=seats,
        think_secs=(least / 1000, most / 1000),
        parallel=(int(fewest), int(most_calls)),
        stay_secs=span(settings.stay_secs) if settings.stay_secs else None,
        abandon_pct=settings.abandon_pct or 0,
    )


async def assign_sessions(run: Run[Options], planned: Planned, habits: Habits | None) -> Planned:
    """Gives each user its own, if there are users, and says what the run's sessions leave untested."""
    plan = replace(planned.plan, sessions="user", habits=habits) if habits else planned.plan
    if run.personal_args:
        traffic = personalize(plan.traffic, run.personal_args, planned.survey.tools, run.identities)
        plan = replace(plan, traffic=traffic)
    await tell_of_sessions(run, planned.survey, matters=plan.sessions != "shared")
    if plan.sessions == "shared" and len(run.identities) > (run.options.actors or 1):
        unused = "Each actor shares one session, and so uses one row of --identities. --users uses them all."
        run.warn("identities-unused", unused)
    return replace(planned, plan=plan)


def refuse_habits(options: StormOptions | CapacityOptions, needed: str) -> None:
    for name in ("ramp_secs", "think_ms", "parallel", "stay_secs", "abandon_pct"):
        if getattr(options, name) is not None:
            raise FarmError(f"--{name.replace('_', '-')} is for users, so it needs {needed}.")


def check_identities(run: Run[Options], users: int) -> None:
    if 0 < (rows := len(run.identities)) < users:
        shared = (
            f"--identities has {plural(rows, 'row')} for {users:,} users, so up to {-(-users // rows):,} users share "
            "each. A limit, a lock or a balancer that goes by identity sees fewer and busier users."
        )
        run.note(shared)
        run.warn("too-few-identities", shared)


def _stages(settings: UserSettings, options: StormOptions) -> tuple[UserStage, ...]:
    users, ramp_secs = settings.users or 0, settings.ramp_secs
    if ramp_secs is None:
        return (UserStage(options.duration_secs or DEFAULT_SECS, users),)
    secs = options.duration_secs or DEFAULT_SECS + (ramp_secs if ramp_secs >= DEFAULT_SECS else 0)
    if ramp_secs > secs:
        raise FarmError(
            f"The ramp is part of the duration, so its {ramp_secs:g} s cannot be more than {secs:g} s."
        )
    return UserStage(ramp_secs, 0, users), UserStage(secs - ramp_secs, users)
