"""Generated traffic with known counts, and the files and contracts that carry it."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

Records = dict[str, list[dict[str, Any]]]

CONTRACT = {
    "name": "replies",
    "agent": {"kind": "recorded", "version": "v1"},
    "gates": [{"metric": "unchanged", "at_least": 0.45}],
    "stages": [{"name": "shadow", "mode": "shadow"}, {"name": "drafts", "mode": "draft"}],
}
DRAFT = "Your parcel left our store this morning."


def generate(tasks: int, unchanged_of_ten: Mapping[str, int]) -> Records:
    """So many tasks in each language. The drafts that are not unchanged are edited."""
    records: Records = {"tasks": [], "decisions": [], "outcomes": []}
    for number in range(tasks):
        for language, unchanged in unchanged_of_ten.items():
            id = f"{language}-{number}"
            records["tasks"].append({"id": id, "language": language, "input": "Where is my parcel?"})
            records["decisions"].append({"task_id": id, "text": DRAFT})
            records["outcomes"].append({"task_id": id, "text": DRAFT if number % 10 < unchanged else f"Hi! {DRAFT}"})
    return records


def write_contract(folder: Path, **changes: object) -> Path:
    path = folder / "contract.yaml"
    path.write_text(json.dumps(CONTRACT | changes, indent=2))
    return path


def write_records(folder: Path, records: Mapping[str, Iterable[object]]) -> list[str]:
    """A JSON Lines file for each kind. Gives the options that hand them to `replay`."""
    for kind, events in records.items():
        (folder / f"{kind}.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    return [f"--{kind}={folder / kind}.jsonl" for kind in records]
