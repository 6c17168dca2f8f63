"""The patches to kafka-python. Most show only against a broker, and are tested beside what they make possible:

| Patch | Its test |
|---|---|
| header names | `test_a_header_whose_name_is_not_utf8_holds_up_nothing` |
| `poll` | `test_a_damaged_fetch_behind_a_slow_sink_is_named_and_read_again` |
| `tenures` | `test_partitions_that_move_while_a_sink_is_stuck_lose_nothing` |
| `positions`, `commits` | `test_stopping_commits_and_leaves_so_that_a_restart_repeats_nothing` |
| `report_lost_offsets` | `test_messages_that_go_while_the_tap_is_held_up_are_a_gap_and_lost_reviews_pause` |
| `abandon`, `flush` | `test_an_outage_fails_messages_for_good_and_publishing_resumes` |
| no topic is created | `test_a_topic_that_goes_missing_is_not_created_by_reading_it` |
| the network is closed | `test_an_unreachable_broker_is_named_and_leaves_no_thread_behind` |
| `TurnedAway` | `test_a_wrong_protocol_is_named` |
| back-off after a failed login | `test_logins_that_fail_are_tried_ever_more_slowly` |
| `note_refusal` | `test_a_token_that_is_refused_is_replaced_long_before_its_time` |
| an answer before a hang-up | `test_an_answer_that_arrives_together_with_the_hang_up_is_read` |
| no password in the log | `test_each_mechanism_takes_the_right_password_only_and_logs_neither` |
"""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[3]
PUBLIC = ("kafka", "kafka.admin", "kafka.errors", "kafka.structs")


def private_parts(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("kafka") and node.module not in PUBLIC:
            yield node.module
        elif isinstance(node, ast.Attribute) and re.match(r"_(?!_|replace$)", node.attr):
            yield from [] if ast.unparse(node.value) == "self" else [ast.unparse(node)]


def test_only_the_patches_reach_into_the_library():
    reaching = {path.name for path in (ROOT / "consumers/kafka").glob("*.py") if any(private_parts(path))}
    assert reaching == {"patches.py"}


def test_the_test_that_is_named_for_each_patch_exists():
    folders = ("tests/consumers/kafka", "tests/rollout/service")
    source = "".join(path.read_text() for folder in folders for path in (ROOT / folder).glob("test_*.py"))
    assert [name for name in re.findall(r"`(test_\w+)`", __doc__) if f"def {name}(" not in source] == []
