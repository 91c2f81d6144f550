"""Reaches a pool through HTCondor's Python bindings, where its tools are not on PATH."""

import warnings
from contextlib import suppress
from typing import Any

import classad2
import htcondor2

from abc_lab.backends.htcondor import REMOVAL, WHOLE_SLOTS, Refused, is_on_one_host

_CREDENTIAL_SETTINGS = (
    "SEC_CREDENTIAL_PRODUCER",
    "SEC_CREDENTIAL_STORER",
    "LOCAL_CREDMON_PROVIDER_NAMES",
    "LOCAL_CREDMON_PROVIDER_NAME",
)


class Bindings:
    """`requests.Tools` says what each method does."""

    name = f"the bindings {htcondor2.version().split()[1]}"

    def setting(self, name: str) -> str | None:
        value = htcondor2.param.get(name)
        return None if value is None else str(value)

    def locate(self) -> tuple[str, str]:
        location = htcondor2.Collector().locate(htcondor2.DaemonType.Schedd)
        if location is None:
            raise Refused("no schedd runs on this machine")
        htcondor2.Schedd(location).query("false", ["ClusterId"], limit=1)
        return location["Name"], location["CondorVersion"].split()[1]

    def slots(self, attributes: list[str]) -> list[list[Any]]:
        return [_values(slot, attributes) for slot in _slots(attributes)]

    def jobs(
        self, schedd: str | None, jobs: str, attributes: list[str], limit: int = -1
    ) -> list[list[Any]]:
        # A request may be an expression, which needs the whole ad.
        sent = [] if "RequestMemory" in attributes else attributes
        return [_values(job, attributes) for job in _schedd(schedd).query(jobs, sent, limit=limit)]

    def count(self, schedd: str | None, jobs: str) -> int:
        options = htcondor2.QueryOpt.IncludeClusterAd
        return len(_schedd(schedd).query(jobs, ["JobStatus", "ProcId"], opts=options))

    def any_fits(self, schedd: str, jobs: str) -> bool:
        slots, found = _slots([]), _schedd(schedd).query(jobs)
        for slot in slots:
            for name in list(slot.keys()):
                if name.startswith("TotalSlot") and name.removeprefix("TotalSlot") in slot:
                    slot[name.removeprefix("TotalSlot")] = slot[name]
        return not found or any(slot.matches(job) for job in found for slot in slots)

    def submit(self, description: dict[str, str], parts: list[list[dict[str, str]]]) -> list[str]:
        schedd, jobs = htcondor2.Schedd(), htcondor2.Submit(description)
        if self.name.startswith("the bindings 24.0."):
            jobs.setQArgs("01")  # they fail on none
        wanted = any(map(self.setting, _CREDENTIAL_SETTINGS)) or "use_oauth_services" in jobs
        if wanted and (address := jobs.issue_credentials()):
            raise Refused(f"visit {address} to grant the jobs their credentials")
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            for rows in parts:
                schedd.submit(jobs, itemdata=iter(rows) if rows[0] else None)
        with suppress(htcondor2.HTCondorException):
            schedd.reschedule()
        return [str(each.message).strip() for each in said]

    def act(self, schedd: str | None, action: str, jobs: str) -> None:
        if action == "bar":
            _schedd(schedd).edit(jobs, "Requirements", "false")
        else:
            reason = REMOVAL if action == "remove" else None
            _schedd(schedd).act(getattr(htcondor2.JobAction, action.title()), jobs, reason=reason)


def _schedd(name: str | None) -> Any:
    """The schedd of that name, which need not be this machine's."""
    collector, local, location = htcondor2.Collector(), None, None
    with suppress(htcondor2.HTCondorException):
        local = collector.locate(htcondor2.DaemonType.Schedd)
    if name and (local is None or name != local["Name"]):
        with suppress(htcondor2.HTCondorException):
            location = collector.locate(htcondor2.DaemonType.Schedd, name)
    if not location and local is not None and is_on_one_host(name or local["Name"], local["Name"]):
        location = local
    if not location:
        raise Refused("the schedd cannot be located")
    return htcondor2.Schedd(location)


def _slots(attributes: list[str]) -> list[Any]:
    try:
        return htcondor2.Collector().query(htcondor2.AdType.Startd, WHOLE_SLOTS, attributes)
    except htcondor2.HTCondorException as error:
        raise Refused(str(error)) from None


def _values(ad: Any, attributes: list[str]) -> list[Any]:
    values = (ad.eval(name) if name in ad else 0 for name in attributes)
    return [0 if isinstance(value, classad2.Value) else value for value in values]
