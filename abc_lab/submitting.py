"""Submitting: attach to what runs, or store a submission and start what is missing."""

import os
import uuid
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from abc_lab.backends.builds import BuildFailed, at_commits, built, cached, with_builds
from abc_lab.backends.protocol import CLUSTERS, Backend, Work, backend_of, load_backend
from abc_lab.backends.racing import RaceState, has_coordinator, instance_order, start_coordinator
from abc_lab.backends.setup import Setup
from abc_lab.definition.benchmark import Definition, check_syntax
from abc_lab.definition.configurations import CheckedConfiguration, Revision
from abc_lab.definition.plan import Plan, make_plan
from abc_lab.errors import (
    AbcLabWarning,
    BackendError,
    DefinitionError,
    FolderError,
    UsageError,
    warn,
)
from abc_lab.limits import MAX_RACED
from abc_lab.results.expected import declared_answers, match_answers
from abc_lab.store.files import replace_file, write_json, writing
from abc_lab.store.folder import PENDING, STATUSES, Folder
from abc_lab.store.inputs import Hashes, Today, describe_environment, explain, variables_of_runs
from abc_lab.store.submissions import (
    Body,
    Header,
    Reading,
    Submission,
    describe_submitter,
    gather_provenance,
)
from abc_lab.wording import counted, listed, say

if TYPE_CHECKING:
    from abc_lab.results.judge import Runs

BACKEND_CHANGES = ("mix", "measure_again")
DISTURBED = "disturbed"
_MOST_TRIES = 20


@dataclass(frozen=True)
class Request:
    definition: Definition
    reading: Reading
    backend: str
    options: dict[str, Any]
    expected: dict[str, str] | None = None
    selection: dict[str, Any] | None = None
    retry: Collection[str] = ()  # statuses, or DISTURBED
    on_backend_change: str | None = None
    race: dict[str, Any] | None = None

    def narrowed(
        self,
        instances: Sequence[str],
        configurations: dict[str, CheckedConfiguration],
        like: str | None = None,
        **changes: Any,
    ) -> "Request":
        """Some of its instances, under other configurations and with changed settings.

        Args:
            like: The configuration as whose output theirs is read.
        """
        whole = self.definition
        positions = {each.name: at for at, each in enumerate(whole.instances)}
        chosen = [positions[name] for name in instances]
        group_of = [whole.group_of[at] for at in chosen]
        definition = Definition(
            replace(whole.settings, configurations=configurations, history={}, **changes),
            [whole.instances[at] for at in chosen],
            group_of,
            list(dict.fromkeys(group_of)),
            {column: [cells[at] for at in chosen] for column, cells in whole.attributes.items()},
        )
        reading = replace(self.reading, output_builder=["time"], aggregation=None)
        reading = _each_own(
            reading, lambda own: dict.fromkeys(configurations, own[like]) if like in own else own
        )
        expected = self.expected and match_answers(self.expected, list(positions))
        expected = expected and {name: expected[name] for name in instances if name in expected}
        return Request(definition, reading, self.backend, self.options, expected)


@dataclass
class _Standing:
    """Where the runs of a plan stand."""

    states: bytes
    superseded: list[list[Any]]
    counts_from: int
    special_reasons: Mapping[str, Collection[int]] = field(default_factory=dict)
    outdated: dict[str, list[int]] = field(default_factory=dict)


def submit(request: Request, setup: Setup) -> None:
    check_syntax(request.definition.settings)
    if request.definition.settings.revisions:
        request = _built(request, setup)
    folder, settings = setup.folder, request.definition.settings
    if request.race and len(settings.configurations) < 2:
        raise DefinitionError(
            "A race needs two configurations or more. Add one, or leave out race."
        )
    if request.race and len(settings.configurations) > MAX_RACED:
        raise DefinitionError(
            f"A race takes at most {MAX_RACED:,} configurations. Make the grid smaller."
        )
    load_backend(request.backend).check(settings, request.options)
    for _ in range(_MOST_TRIES):
        setup.check_wanted()
        if _try_to_submit(request, folder):
            return
    raise FolderError(f"Others keep submitting to {folder.root}. Use another output_dir.")


def _built(request: Request, setup: Setup) -> Request:
    settings = at_commits(request.definition.settings, setup)
    latest = Submission.latest(setup.folder)

    def build(revision: Revision) -> Revision:
        if not (latest and is_running(latest)):
            return built(revision, setup)
        if found := cached(revision):  # A build would disturb its runs, and to no end.
            return found
        raise BuildFailed(str(_still_running(latest)))

    settings = with_builds(settings, build)
    return replace(
        request,
        definition=replace(request.definition, settings=settings),
        reading=_each_own(request.reading, settings.for_each_commit),
    )


def _each_own(reading: Reading, change: Callable[[dict[str, Any]], dict[str, Any]]) -> Reading:
    """Change what is set for single configurations."""
    return replace(
        reading,
        configuration_answers=change(reading.configuration_answers),
        configuration_tolerances=change(reading.configuration_tolerances),
    )


def stored_request(latest: Submission) -> Request:
    header = latest.header
    if latest.lacks_secrets:
        raise UsageError(
            f"The runs of {latest.folder.root} need a secret, which only the file in its private/ "
            "has, and that is missing or not yours to read. Submit from the notebook instead."
        )
    used = {name for each in header.configurations for name in each.variables}
    if unset := sorted(used - set(os.environ)):
        raise UsageError(f"The command uses ${unset[0]}, which is not set here. Set it first.")
    if not os.path.isdir((settings := latest.settings_here()).workdir):
        raise FolderError(
            f"{latest.folder.root} was submitted in {settings.workdir}, which is gone. Submit it "
            "again where the project is now; that repeats no run."
        )
    return Request(
        replace(latest.plan.definition(), settings=settings),
        header.reading,
        header.backend,
        header.options,
        expected=latest.body.expected,
        selection=header.provenance.get("selection"),
        race=header.race,
    )


def is_running(submission: Submission | None) -> bool:
    if submission is None:
        return False
    backend = backend_of(submission)
    backend.recover()
    return backend.observe().active


def _try_to_submit(request: Request, folder: Folder) -> bool:
    """False if another submitter came first."""
    number = max(folder.submission_numbers(), default=0) + 1
    previous = Submission.latest(folder)
    running = is_running(previous)
    hashes = Hashes(folder, request.definition.settings.workdir)
    today = Today(
        folder,
        request.definition.settings,
        variables_of_runs(request.backend, request.options),
        hashes,
    )
    earlier = previous.header if previous else None
    plan = make_plan(
        request.definition, today.planned_digest(earlier), earlier.absent if earlier else []
    )
    standing = _standing(request, plan, today, previous, number, running)
    if previous and running and not _can_attach(request, plan, standing, previous):
        raise _still_running(previous)
    expected, declared = declared_answers(plan, folder)
    if request.expected is not None:
        expected = match_answers(request.expected, plan.instances.names)
    body = Body(
        plan.instances, expected, standing.superseded, plan.attributes, declared, standing.outdated
    )
    hashes.save()
    if updated := today.news_of_the_system():
        say(f"The system was updated since some runs were made ({listed(updated)}). They are kept.")

    starts = PENDING in standing.states and not running
    if previous and starts and previous.header.race and not request.retry:
        unchanged = _says_the_same(previous, request, plan, body)
        starts = not (
            unchanged and judge_race(backend_of(previous), partial(_judged, previous)).decided
        )
    if starts or not (previous and _says_the_same(previous, request, plan, body)):
        if previous and running:
            header = replace(
                previous.header,
                number=number,
                reading=request.reading,
                settings=plan.settings,
                provenance=_with_selection(previous.header.provenance, request),
            )
        else:
            header = _header(request, plan, folder, previous, number, standing)
        if not Submission.claim(folder, header, standing.states, body):
            return False
    if previous:
        _tell_what_is_gone(previous.plan, plan)
    if starts:
        starts = _start(Submission(folder, number), plan, standing.states, hashes)
        if previous:
            # A supervisor on another host may only have seemed dead.
            replace_file(backend_of(previous).paths.cancel_mark, [])
        if previous and not starts:  # then today's machine and commit say nothing of the runs
            provenance = _with_selection(previous.header.provenance, request)
            as_before = replace(header, number=number + 1, provenance=provenance)
            Submission.claim(folder, as_before, standing.states, body)
    if starts:
        _announce(header, plan, previous)
    elif previous and running:
        backend = backend_of(previous)
        if request.race and not has_coordinator(backend) and request.backend not in CLUSTERS:
            start_coordinator(backend)
        say(f"Attached to the runs under way in {folder.root}.")
    elif PENDING in standing.states:
        say("Nothing to run: the race is over. Submit without race to make the remaining runs.")
    else:
        runs = f"all {plan.run_count:,} runs are" if plan.run_count > 1 else "the only run is"
        say(f"Nothing to run: {runs} measured.")
    return True


def _tell_what_is_gone(earlier: Plan, plan: Plan) -> None:
    if gone := set(earlier.instances.names) - set(plan.instances.names):
        example = min(gone) if len(gone) == 1 else f"such as {min(gone)}"
        say(f"No longer in the table: {counted(len(gone), 'earlier instance')}, {example}.")
    names = plan.settings.configurations
    if dropped := [name for name in earlier.settings.configurations if name not in names]:
        warn(
            f"No longer in the table: {counted(len(dropped), 'configuration')}, {listed(dropped)}. "
            "The runs are kept, and come back with the name."
        )


def _can_attach(request: Request, plan: Plan, standing: _Standing, running: Submission) -> bool:
    same_way = (request.backend, request.race) == (running.header.backend, running.header.race)
    known = running.body.outdated
    newly_stale = any(set(at) - set(known.get(name, ())) for name, at in standing.outdated.items())
    return same_way and plan.has_the_runs_of(running.plan) and not newly_stale


def _still_running(running: Submission) -> BackendError:
    return BackendError(
        f"{running.folder.root} is still running another definition: an instance, a "
        "configuration, a program, a limit, the race or the backend differs. Wait for it, or stop "
        "it with experiment.cancel() or `abc-lab cancel`, which keeps what is measured; then "
        "submit again."
    )


def _standing(
    request: Request,
    plan: Plan,
    today: Today,
    previous: Submission | None,
    number: int,
    running: bool,
) -> _Standing:
    folder = today.folder
    standing = _Standing(
        bytes([PENDING]) * plan.run_count,
        previous.body.superseded if previous else [],
        previous.header.counts_from if previous else 1,
    )
    if not folder.attempt_files():
        return standing
    # Imported here, as a first submission has no use for Arrow.
    from abc_lab.results.counting import count_attempts
    from abc_lab.store.attempts import Attempts, coded

    attempts = Attempts(folder)
    attempts.refresh()
    changes = {name: today.outdated(name, places) for name, places in attempts.lists().items()}
    outdated = {name: list(changes[name]) for name in sorted(changes) if changes[name]}
    tally = count_attempts(
        plan, attempts, standing.superseded, standing.counts_from, request.reading, outdated
    )
    states = tally.states
    is_moved = previous and not running and previous.header.backend != request.backend
    if previous and is_moved and (states != PENDING).any():
        if request.on_backend_change is None:
            raise DefinitionError(
                f"{folder.root} was measured on the backend {previous.header.backend!r}, and times "
                f"from {request.backend!r} are not comparable. Pass on_backend_change="
                "'measure_again' or 'mix', or use another output_dir."
            )
        if request.on_backend_change == "measure_again":
            return _Standing(standing.states, [], number, {"measured again": range(plan.run_count)})
    retried: list[int] = []
    for status in () if running else request.retry:
        if previous and status == DISTURBED:
            # As the table's note names them. `retry` submits the stored plan again.
            retried += _judged(previous).frame.query("disturbed").index.tolist()
        else:
            retried += (states == STATUSES.index(status)).nonzero()[0].tolist()
    measured = (states != PENDING).nonzero()[0]
    saw_a_change = coded(attempts.table["changed"])[0][tally.rows[measured]] >= 0
    tainted = [] if running else measured[saw_a_change].tolist()
    states[retried + tainted] = PENDING
    names = {tuple(entry[:3]): entry[3] for entry in standing.superseded}
    for instance, configuration, repetition in map(plan.locate, retried + tainted):
        name = plan.instances.names[instance], plan.configurations[configuration].name, repetition
        names[name] = number
    raised = tally.undecided.nonzero()[0].tolist()
    stale: dict[str, set[int]] = {}
    if tally.outdated is not None:
        why = [reason for name in outdated for reason in changes[name].values()]
        for run in ((tally.outdated >= 0) & (tally.rows < 0)).nonzero()[0].tolist():
            stale.setdefault(why[tally.outdated[run]], set()).add(run)
    reasons = {"retried": retried, "a limit was raised": raised, "a file had changed": tainted}
    superseded = [[*name, first] for name, first in names.items()]
    return _Standing(states.tobytes(), superseded, standing.counts_from, reasons | stale, outdated)


def _judged(submission: Submission) -> "Runs":
    from abc_lab.results.folder_source import folder_source
    from abc_lab.results.judge import judge
    from abc_lab.store.attempts import Attempts

    attempts = Attempts(submission.folder)
    attempts.refresh()
    return judge(folder_source(submission, attempts, []))


def judge_race(backend: Backend, runs: Callable[[], "Runs"]) -> RaceState:
    """Look at the evidence, and tell the workers. Any number of processes may do so."""
    stored = RaceState.stored(backend)
    if (race := race_now(backend.submission, runs, stored)) != stored:
        write_json(backend.paths.dropped, asdict(race))
    return race


def race_now(
    submission: Submission, runs: Callable[[], "Runs"], known: RaceState | None
) -> RaceState:
    """Asks for the judged runs, unless nothing has changed since `known`."""
    header = submission.header
    inputs = [header.number, sum(submission.folder.attempt_files().values())]
    if known and known.inputs == inputs:
        return known
    if not inputs[1]:
        return RaceState(inputs)
    from abc_lab.analysis.race import standing

    with warnings.catch_warnings(action="ignore", category=AbcLabWarning):
        found = standing(runs(), **(header.race or {}))
    return RaceState(inputs, list(found.dropped), bool(found.over), found.disputed, found.winner)


def _says_the_same(previous: Submission, request: Request, plan: Plan, body: Body) -> bool:
    header = previous.header
    return (
        (header.reading, header.settings, previous.body) == (request.reading, plan.settings, body)
        and (header.backend, header.race) == (request.backend, request.race)
        and header.provenance.get("selection") == request.selection
        and not previous.notes
        and plan.has_the_runs_of(previous.plan)
    )


def _header(
    request: Request,
    plan: Plan,
    folder: Folder,
    previous: Submission | None,
    number: int,
    standing: _Standing,
) -> Header:
    with writing(folder.root):
        folder.root.mkdir(parents=True, exist_ok=True)
    # Today's machine and commit say nothing of runs that were all made before.
    kept = previous and PENDING not in standing.states and previous.header.provenance
    provenance = _with_selection(kept or gather_provenance(plan.settings.workdir), request)
    inherits = previous and not previous.is_in_a_copy()
    return Header(
        number=number,
        work=number,
        experiment_id=previous.header.experiment_id if previous and inherits else str(uuid.uuid4()),
        run_count=plan.run_count,
        backend=request.backend,
        options=request.options,
        reading=request.reading,
        settings=plan.settings,
        configurations=plan.configurations,
        absent=plan.absent,
        reasons=explain(
            plan, standing.states, previous.plan if previous else None, standing.special_reasons
        ),
        counts_from=standing.counts_from,
        earlier_bytes=folder.bytes_before(number),
        provenance=provenance,
        submitter=describe_submitter(folder),
        race=request.race,
        environment=describe_environment(variables_of_runs(request.backend, request.options)),
    )


def _with_selection(provenance: dict[str, Any], request: Request) -> dict[str, Any]:
    """Another seed may draw the same instances, and a record must name the right one."""
    others = {name: value for name, value in provenance.items() if name != "selection"}
    return others | ({"selection": request.selection} if request.selection else {})


def _start(submission: Submission, plan: Plan, states: bytes, hashes: Hashes) -> bool:
    """False if the runs that the folder has settle the race."""
    header, folder = submission.header, submission.folder
    backend, started = backend_of(submission), False
    try:
        if header.race:
            if judge_race(backend, partial(_judged, submission)).decided:
                return False
            start_coordinator(backend)
        order = instance_order(plan.instances.names, header.race)
        begun = folder.submission(folder.submission_numbers()[0]).stat().st_mtime
        backend.start(Work(header, plan, states, hashes.seen, order, begun))
        started = True
    finally:
        if not started:  # else this living process would seem to be starting the runs for ever
            replace_file(backend.paths.failed_to_start, [])
    return True


def _announce(header: Header, plan: Plan, previous: Submission | None) -> None:
    pending = sum(header.reasons.values())
    why = "; ".join(f"{count:,}: {reason}" for reason, count in header.reasons.items())
    started = "Started a race of at most" if header.race else "Started"
    share = f"{pending:,} of {counted(plan.run_count, 'run')}"
    say(f"{started} {share} ({why})." if previous else f"{started} {share}.")
    if header.race and previous and previous.header.race not in (None, header.race):
        say(
            "The terms of the race have changed. Its guarantee holds only for terms that "
            "were chosen without looking at the results."
        )
