"""The rules of docs/internals/architecture.md that import-linter cannot check."""

import ast
from collections import defaultdict
from pathlib import Path

import pytest
from sqlmodel import SQLModel

from rollout.migrations import declared_schema
from scripts.mutate import RULES

ROOT = Path(__file__).parent.parent
SOURCE = {
    str(path.relative_to(ROOT)): ast.parse(path.read_text())
    for package in ("shadow", "comparators", "consumers", "rollout")
    for path in (ROOT / package).rglob("*.py")
    if "versions" not in path.parts
}
TABLES = declared_schema().tables
ROWS = {row.__name__: row.__tablename__ for row in SQLModel.__subclasses__() if hasattr(row, "__table__")}
#: A table's constant is its name in capitals, but for one that keeps its released name in the database.
CONSTANTS = {name.upper(): name for name in TABLES} | {"UNMATCHED": "strays"}
#: `greenroom halt` has no time to import the declared tables, and names this one itself.
CONSTANTS["_REQUESTS"] = "halt_requests"


def last_name(node):
    return getattr(node, "id", None) or getattr(node, "attr", "")


def tables_written(tree):
    """By a statement, a bulk insert, a new row object, or a change to a row object that is named for its table."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            called = last_name(node.func)
            if called in ROWS:
                yield ROWS[called]
            elif called in ("insert", "_insert", "insert_from", "update", "delete"):
                named = [getattr(node.func, "value", None), *node.args[:1]]
                yield from (CONSTANTS[last_name(each)] for each in named if last_name(each) in CONSTANTS)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            table = ROWS.get(f"{last_name(node.value).capitalize()}Row")
            if table in HELD_AS_OBJECTS and node.attr in TABLES[table].columns:
                yield table


HELD_AS_OBJECTS = {
    ROWS[last_name(node.func)]
    for tree in SOURCE.values()
    for node in ast.walk(tree)
    if isinstance(node, ast.Call) and last_name(node.func) in ROWS
}


def test_each_table_is_written_by_one_module():
    writers = {name: set() for name in TABLES}
    for path, tree in SOURCE.items():
        for table in tables_written(tree):
            writers[table].add(path)

    assert {table: paths for table, paths in writers.items() if len(paths) != 1} == {}


@pytest.mark.parametrize(
    ("code", "written"),
    [
        ("db.run(GRANTS.update().values(state='open'))", ["grants"]),
        ("tx.db.insert(UNMATCHED, 'rollout, task_id', rows)", ["strays"]),
        ("tx.save(IncidentRow(rollout=1))", ["incidents"]),
        ("tx.state.ladder.stopped, other = None, 1", ["ladders"]),
        ("db.rows(select(GRANTS.c.id)); seen.update(ids); grant.state = 'open'", []),
    ],
)
def test_each_way_to_write_a_table_is_noticed(code, written):
    assert list(tables_written(ast.parse(code))) == written


def test_a_class_name_is_used_once():
    homes = defaultdict(list)
    for path, tree in SOURCE.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(path)

    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_each_file_says_what_it_holds():
    assert [path for path, tree in SOURCE.items() if not ast.get_docstring(tree) and "__main__" not in path] == []


def test_each_folder_of_tests_mirrors_a_package():
    mirrors = [ROOT / "tests" / package for package in ("shadow", "comparators", "consumers", "rollout")]
    folders = {path.parent.relative_to(ROOT / "tests") for mirror in mirrors for path in mirror.rglob("test_*.py")}

    assert [folder for folder in folders if not (ROOT / folder / "__init__.py").exists()] == []


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_each_safety_rule_is_still_where_the_mutation_script_takes_it_out(rule):
    assert (ROOT / rule.file).read_text().count(rule.code) == 1
    assert all((ROOT / each).exists() for each in rule.tests.split())
