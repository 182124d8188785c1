"""All that the coordinator uses of the fuzzer. It imports no other module of this folder."""

from workers.fuzz.cases.arguments import ArgumentCases
from workers.fuzz.cases.entries import FEWEST_CASES, MAX_CALLS, CorpusEntry, Draw, Round
from workers.fuzz.cases.leave import Leave
from workers.fuzz.cases.messages import ANSWERS
from workers.fuzz.cases.migration import calls_of_format_1
from workers.fuzz.cases.parts import Promise
from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.probes import ProbeContext, probes_for
from workers.fuzz.cases.secrets import Placeholders
from workers.fuzz.cases.steps import Case, Step, with_huge_numbers_quoted
from workers.fuzz.cases.stores import Store
from workers.fuzz.cases.subjects import Subject
from workers.fuzz.execute.callers import has_credentials, has_second_user
from workers.fuzz.execute.keeper import OutOfTime, ServerGone
from workers.fuzz.execute.leftovers import Removals, Teardown
from workers.fuzz.execute.processes import listener_of
from workers.fuzz.execute.spare import Spares
from workers.fuzz.instrument.coverage import CodeMap
from workers.fuzz.instrument.link import OwnCode
from workers.fuzz.instrument.observer import CoverageDelta, Observer
from workers.fuzz.instrument.own_code import NotInstrumented, find_own_code, runtime_of
from workers.fuzz.instrument.rounds import Allowance, RoundPlanner
from workers.fuzz.landings import find_landings
from workers.fuzz.oracles import RULES, Symptom
from workers.fuzz.oracles.clients import CLIENT_REFUSES
from workers.fuzz.oracles.rule import SEVERITIES, Cost, Guidance, Rule, SeenOnce, Severity
from workers.fuzz.oracles.sdks import WHICH_SDK, Sdk, known_sdk_fault, sdk_behind
from workers.fuzz.oracles.symptom import UNVALIDATED, SourceLine
from workers.fuzz.oracles.walls import Walls
from workers.fuzz.planning import Planner, RunnerLine
from workers.fuzz.read_back import find_stores
from workers.fuzz.runner import CaseRunner, RunnerConfig
from workers.fuzz.sentinel import sentinels_among
from workers.fuzz.triage.faults import Fault, FaultId, KnownFault, Suspect
from workers.fuzz.triage.identity import Cause, fatal, fingerprint, group_by_cause, of_definition, unconfirmed
from workers.fuzz.triage.replay import NotJudged, NotReplayed, Replay
from workers.fuzz.triage.reproduce import TriageResult, definition_faults
from workers.fuzz.triage.second_look import ErrorExaminer, is_worth_a_second_look
from workers.fuzz.worker import Batch, BatchResult, CaseCounts, FuzzWorker
