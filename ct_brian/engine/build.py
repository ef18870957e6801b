"""Keeps a network's compiled machine for later runs, and tells when a change has made it out of date."""

import weakref
from collections.abc import Hashable
from typing import Any

import brian2 as b2
import numpy as np

from ct_brian.engine import internals
from ct_brian.engine.changes import Changes
from ct_brian.engine.front.pathways import delay_steps
from ct_brian.engine.machine import Machine, Options, RunLength
from ct_brian.engine.translation import Translation

_MOST_KEPT = 4  # networks whose machines wait for a next run


def _code_of(objects: list[b2.BrianObject]) -> list[Any]:
    return [made for obj in objects for made in internals.code_objects(obj)]


class Build:
    def __init__(
        self, translation: Translation, machine: Machine, options: Options, objects: list[Any], changes: Changes
    ) -> None:
        self.translation, self.machine, self.options, self._changes = translation, machine, options, changes
        self._code = _code_of(objects)
        self._code_ids = list(map(id, self._code))
        self._alive = list(map(internals.unproxied, self._code))  # so that the device can hand them out again
        self._delay_versions = {variable: changes.version(variable) for variable in translation.delays}
        self._versions, self._seen = self._present_versions(), changes.total

    def _present_versions(self) -> list[tuple[int, int]]:
        return [(variable.size, self._changes.version(variable)) for variable in self.translation.relied_on]

    def is_stale(self, objects: list[b2.BrianObject], in_run: bool = False) -> bool:
        """Whether Python has changed something that the machine was built on.

        Delays that were written through a view are looked for only between runs, as that takes a pass over them.
        """
        changes = self._changes
        if list(map(id, _code_of(objects))) != self._code_ids:
            return True
        if in_run and changes.total == self._seen:
            return False
        if self._versions != self._present_versions():
            return True
        for variable, pathway in self.translation.delays.items():
            if self._delay_versions[variable] != changes.version(variable) or (
                changes.is_lent(variable) and not in_run
            ):
                if not np.array_equal(delay_steps(pathway.runner), pathway.delays):
                    return True
                self._delay_versions[variable] = changes.version(variable)
        self._seen = changes.total
        return False


class KeptBuilds:
    """The builds of the networks that ran last. Each keeps no object alive, and goes when one of them does.

    A network may have one for short runs and one for long ones, so that the phases of a trial do not evict each other.
    """

    def __init__(self) -> None:
        self._kept: dict[Any, tuple[Hashable, list[Build], list[Any]]] = {}

    def __reduce__(self) -> Any:
        return KeptBuilds, ()

    def take(self, network: b2.Network, key: Hashable, length: RunLength) -> Build | None:
        """Remove and return the network's build for a run of this length. If `key` has changed, all its builds go."""
        old_key, builds, _ = self._kept.get(network.id, (None, [], None))
        if old_key != key:
            self.drop(network)
            return None
        build = next((build for build in builds if build.options.length.is_like(length)), None)
        builds[:] = [other for other in builds if other is not build]
        return build

    def drop(self, network: b2.Network) -> None:
        self._kept.pop(network.id, None)

    def keep(self, network: b2.Network, key: Hashable, build: Build, objects: list[b2.BrianObject]) -> None:
        kept, identity = self._kept, network.id
        old_key, others, _ = kept.pop(identity, (None, [], None))
        watchers = [weakref.ref(obj, lambda _: kept.pop(identity, None)) for obj in objects]
        kept[identity] = key, [*(others if old_key == key else ()), build], watchers
        for oldest in list(kept)[:-_MOST_KEPT]:
            kept.pop(oldest, None)
