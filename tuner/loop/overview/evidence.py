"""The evidence as it was at one moment."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from tuner.core.layout import Layout
from tuner.storage.logs import read_rows
from tuner.systems.evidence import Evidence


class EvidenceCopy(Evidence):
    """Read once, so that the parts of a report agree although a run adds rows meanwhile."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self._kinds: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
        for row in read_rows(self.path):
            self._kinds[row.get("kind", "")].append(row)

    def rows(self, kind: str) -> Iterator[dict[str, Any]]:
        return iter(self._kinds[kind])

    def bases(self) -> dict[str, str]:
        """For each case, the basis that it was last scored on."""
        return {case: outcome[0] for row in self.rows("outcomes") for case, outcome in row["cases"].items()}
