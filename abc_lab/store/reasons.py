"""Says why each pending run has to be made."""

from collections import Counter
from collections.abc import Collection
from functools import cache

from abc_lab.definition.benchmark import Settings
from abc_lab.definition.plan import Plan, PlannedConfiguration
from abc_lab.store.outcome import PENDING

_MOST_REASONS = 12


def explain(
    plan: Plan,
    states: bytes,
    earlier: Plan | None,
    special: dict[str, Collection[int]],
) -> dict[str, int]:
    """The number of pending runs by reason. `special` gives the runs of further reasons."""
    if earlier is None:
        return {"not run yet": states.count(PENDING)} if PENDING in states else {}
    before = {name: position for position, name in enumerate(earlier.instances.names)}
    old_positions = {each.name: position for position, each in enumerate(earlier.configurations)}

    @cache
    def change_of(configuration: int) -> str | None:
        new = plan.configurations[configuration]
        if new.name not in old_positions:
            return f"new configuration {new.name}"
        old = earlier.configurations[old_positions[new.name]]
        if old.fingerprint == new.fingerprint:
            return None
        was, now = (each.settings.revisions.get(new.name) for each in (earlier, plan))
        if was and now and was.commit != now.commit:
            return f"{new.name} is now at commit {now.commit[:10]}"
        if was and now and was.build != now.build:
            return f"the build of {new.name} changed"
        return _change(old, new) or _changed_setting(new.name, earlier.settings, plan.settings)

    def reason(run: int) -> str:
        instance, configuration, repetition = plan.locate(run)
        old_instance = before.get(plan.instances.names[instance])
        if old_instance is None:
            return "new instance"
        if change := change_of(configuration):
            return change
        if repetition > earlier.settings.repetitions:
            return "more repetitions"
        old_configuration = old_positions[plan.configurations[configuration].name]
        old = earlier.fingerprint(old_instance, old_configuration)
        if old != plan.fingerprint(instance, configuration):
            return "the instance changed"
        return reason_of.get(run, "not run yet")

    reason_of = {run: why for why, runs in reversed(special.items()) for run in runs}
    counts = Counter(reason(run) for run, state in enumerate(states) if state == PENDING)
    if len(counts) <= _MOST_REASONS:
        return dict(counts)
    chief = dict(counts.most_common(_MOST_REASONS - 1))
    return chief | {"other changes": counts.total() - sum(chief.values())}


def _change(old: PlannedConfiguration, new: PlannedConfiguration) -> str | None:
    if old.command != new.command:
        return f"the command of {new.name} changed"
    was, now = _contents(old), _contents(new)
    changed = [path for path in {**now, **was} if was.get(path) != now.get(path)]
    if changed:
        more = f" and {len(changed) - 1} more files" if len(changed) > 1 else ""
        return f"{changed[0]}{more} changed"
    return None


def _changed_setting(name: str, old: Settings, new: Settings) -> str:
    def parts(settings: Settings) -> dict[str, object]:
        own = {"cpus": settings.cpus_of(name), "env": settings.configurations[name].env}
        return own | settings.fingerprinted()

    was, now = parts(old), parts(new)
    changed = [part for part in now | was if was.get(part) != now.get(part)]
    return f"{' and '.join(changed) or 'a variable in the command'} changed"


def _contents(configuration: PlannedConfiguration) -> dict[str, str]:
    programs = {word: found["sha256"] for word, found in configuration.programs.items() if found}
    return programs | configuration.files | configuration.inferred_files
