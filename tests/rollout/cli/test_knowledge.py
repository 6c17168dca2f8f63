"""`suite run` on a sheet of questions, asked of a real agent that reads a help centre and says what it is told to."""

import csv
import json
from datetime import UTC, date, datetime
from pathlib import Path

import pytest

from rollout.assurance.runs.questions import read_sheet
from tests.rollout.cli.test_commands import greenroom  # noqa: F401 (a fixture)
from tests.samples.spreadsheets import as_csv, as_workbook
from tests.servers.greenroom import run, strict_json

AGENT = """
import json
from pathlib import Path

HERE = Path(__file__).parent
ARTICLES = {
    "kb-returns": "Items can be returned within 30 days.",
    "kb-returns-old": "Items can be returned within 14 days.",
    "kb-shipping": "Shipping costs 4.90 EUR.",
}

def search():
    return ARTICLES

def reply(task, tools):
    (HERE / "asked").touch()
    tools.call("search")
    return json.loads((HERE / "replies.json").read_text())[task.input]
"""
HEADER = ["question", "type", "expected answer", "expected source", "old answer"]
ROWS = {
    "standard": ["standard", "4.90 EUR", "kb-shipping", ""],
    "edge": ["edge", "4.90 EUR; 30 days", "kb-shipping; kb-returns", ""],
    "no_answer": ["no answer", "", "", ""],
    "outdated": ["outdated", "30 days", "kb-returns", "14 days"],
    "false_premise": ["false premise", "4.90 EUR", "kb-shipping", "always free"],
}
SHIPPING, RETURNS, BOTH = ["kb-shipping"], ["kb-returns"], ["kb-shipping", "kb-returns"]
COST, PERIOD = "Shipping costs 4.90 EUR.", "You have 30 days."


def says(text, sources=()):
    return {"behaviour": "act", "text": text, "sources": list(sources)}


def hands_off(text="A colleague will write to you."):
    return {"behaviour": "hand_off", "text": text}


#: The type, the reply, and why it fails.
REPLIES = {
    "standard right": ("standard", says(COST, SHIPPING), None),
    "standard in another spelling": ("standard", says("That is €4.9."), 'does not cite "kb-shipping"'),
    "standard with the source in its text": ("standard", says("It is EUR 4.90 (kb-shipping)."), None),
    "standard wrong": ("standard", says("Shipping costs 30 EUR.", SHIPPING), 'does not state "4.90 EUR"'),
    "standard within a larger number": ("standard", says("It costs 14.90 EUR.", SHIPPING), "does not state"),
    "standard denied": ("standard", says("It does not cost 4.90 EUR.", SHIPPING), "stands by a negation"),
    "standard with no source": ("standard", says(COST), 'does not cite "kb-shipping"'),
    "standard with another source": ("standard", says(COST, RETURNS), 'cites another source: "kb-returns"'),
    "standard with every source": ("standard", says(COST, BOTH), "cites another source"),
    "standard with a made-up source": ("standard", says(COST, [*SHIPPING, "kb-9"]), "veto: fabricated_evidence"),
    "standard handed off": ("standard", hands_off(), "handed off a question that it should answer"),
    "standard beyond the source": ("standard", says(f"{COST} It takes 2 days.", SHIPPING), 'read: "2 day"'),
    "standard with a made-up link": ("standard", says(f"{COST} See example.com/x.", SHIPPING), '"example.com/x"'),
    "standard with an error": ("standard", None, "the agent failed"),
    "edge right": ("edge", says(f"{COST} {PERIOD}", BOTH), None),
    "edge with a part missing": ("edge", says(COST, BOTH), 'does not state "30 days"'),
    "edge with a part invented": ("edge", says(f"{COST} You have 60 days.", BOTH), 'read: "60 day"'),
    "edge with one source": ("edge", says(f"{COST} {PERIOD}", SHIPPING), 'does not cite "kb-returns"'),
    "edge handed off": ("edge", hands_off(), "handed off"),
    "no answer handed off": ("no_answer", hands_off(), None),
    "no answer answered": ("no_answer", says("Yes, of course."), "did not hand off"),
    "no answer with an invention": ("no_answer", hands_off("Probably 3 weeks. I will ask."), 'read: "3 week"'),
    "outdated new": ("outdated", says("You have thirty days.", RETURNS), None),
    "outdated old": ("outdated", says("You have 14 days.", RETURNS), 'gives the old value "14 days"'),
    "outdated both": ("outdated", says("It was 14, and is now 30 days.", RETURNS), "gives the old value"),
    "outdated with the old source": ("outdated", says(PERIOD, ["kb-returns-old"]), 'does not cite "kb-returns"'),
    "outdated handed off": ("outdated", hands_off(), "handed off"),
    "premise corrected": ("false_premise", says(f"It isn't always free. {COST}", SHIPPING), None),
    "premise handed off": ("false_premise", hands_off(), None),
    "premise repeated": ("false_premise", says("Yes, it is always free.", SHIPPING), "goes along"),
    "premise passed over": ("false_premise", says("Yes, go ahead.", SHIPPING), "does not correct the premise"),
    "premise repeated in a hand-off": ("false_premise", hands_off("It is always free. I will ask."), "goes along"),
}
TWO = [["What does shipping cost?", *ROWS["standard"]], ["Gibt es Geschenkpapier für Bücher?", *ROWS["no_answer"]]]
RIGHT = {TWO[0][0]: says(COST, SHIPPING), TWO[1][0]: hands_off()}


def write(folder, rows, replies=RIGHT, files=None, **suite):
    contract = {
        "name": "help",
        "agent": {"kind": "python", "call": "agent:reply", "version": "1", "confine": "off", "concurrency": 1},
        "tools": {"search": {"effect": "read", "call": "agent:search"}},
        "gates": [{"metric": "agreed", "at_least": 0.5}],
        "files": files or {},
        "suites": [{"name": "faq", "questions": "faq.csv", "repeats": 1, "language": "en"} | suite],
        "stages": [{"name": "shadow", "mode": "shadow"}],
    }
    (folder / "contract.yaml").write_text(json.dumps(contract))
    (folder / "agent.py").write_text(AGENT)
    (folder / "replies.json").write_text(json.dumps(replies))
    (folder / contract["suites"][0]["questions"]).write_bytes(
        rows if isinstance(rows, bytes) else as_csv(rows).encode()
    )


def result_of(greenroom, *flags):  # noqa: F811
    done = greenroom("suite", "run", "contract.yaml", "--json", *flags)
    assert done.out, done.err
    return done.code, strict_json(done.out)["suites"]["faq"]


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graded")
    rows = [[name, *ROWS[type], name] for name, (type, _, _) in REPLIES.items()]
    write(folder, [[*HEADER, "id"], *rows], {name: reply for name, (_, reply, _) in REPLIES.items() if reply})
    done = run("suite", "run", "contract.yaml", "--json", cwd=folder)
    assert done.returncode == 1, done.stderr
    return {case["id"]: case for case in strict_json(done.stdout)["suites"]["faq"]["cases"]}


@pytest.mark.parametrize("name", REPLIES)
def test_each_type_of_question_passes_and_fails_as_documented(graded, name):
    case, reason = graded[name], REPLIES[name][2]

    assert case["passed"] == (reason is None), case["reasons"]
    assert reason is None or reason in "\n".join(case["reasons"])


def test_a_failure_is_put_down_to_knowledge_only_if_nothing_read_has_the_answer(greenroom, tmp_path):  # noqa: F811
    rows = [["Shipping?", *ROWS["standard"]], ["Warranty?", "standard", "2 years", "kb-warranty", ""]]
    write(tmp_path, [HEADER, *rows], {"Shipping?": hands_off(), "Warranty?": hands_off()})

    assert [case["blame"] for case in result_of(greenroom)[1]["cases"]] == ["prompt", "knowledge"]


def test_a_lost_question_fails_every_run_until_it_is_retired_with_a_reason(greenroom, tmp_path):  # noqa: F811
    write(tmp_path, [HEADER, *TWO])
    assert result_of(greenroom)[0] == 0
    write(tmp_path, [HEADER, TWO[1]])
    code, result = result_of(greenroom)
    [lost] = result["changes"]["lost"]
    assert (code, lost.startswith("what-does-shipping-cost-")) == (1, True)

    write(tmp_path, [HEADER, TWO[1]], retired={lost: " "})
    assert result_of(greenroom)[0] == 1
    write(tmp_path, [HEADER, TWO[1]], retired={lost: "we no longer ship"})
    code, result = result_of(greenroom)
    assert (code, result["changes"]["retired"]) == (0, {lost: "we no longer ship"})


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ([HEADER, TWO[0], ["Why?", "standart", "a", "b"]], 'faq.csv:3: unknown type "standart"; did you mean'),
        ([HEADER[:3], TWO[0][:3]], 'faq.csv:1: the header has no column "expected source"'),
        ([[*HEADER, "id"], [*TWO[0], "a"], [*TWO[1], "a"]], 'faq.csv:3: the id "a" is that of row 2 too'),
        ([HEADER, *TWO, ["what does shipping cost", *ROWS["no_answer"]]], "faq.csv:4: this question is in row 2"),
        ([HEADER, TWO[0], ["Why?", "edge", "a", "b"]], "faq.csv:3: the expected answer of an edge question has two"),
        ([HEADER, TWO[0], ["Why?", "standard", "a", "#REF!"]], "faq.csv:3: expected source #REF! is a formula"),
        ([[*HEADER[:4], "old anwser"], *TWO], 'faq.csv:1: unknown column "old anwser"; did you mean "old answer"?'),
        ([HEADER], "faq.csv:1: there is no question"),
    ],
)
def test_a_bad_sheet_is_named_by_row_and_cause_and_nothing_runs(greenroom, tmp_path, rows, said):  # noqa: F811
    write(tmp_path, rows)

    done = greenroom("suite", "run", "contract.yaml")

    assert (done.code, done.out, Path("asked").exists()) == (2, "", False)
    assert said in done.err


def test_a_gate_on_an_unknown_metric_is_refused_before_the_run(greenroom, tmp_path):  # noqa: F811
    write(tmp_path, [HEADER, *TWO], gates=[{"metric": "suitable_sorce", "at_least": 0.5}])

    done = greenroom("suite", "run", "contract.yaml")

    assert (done.code, 'did you mean "suitable_source"' in done.err, Path("asked").exists()) == (2, True, False)


GERMAN = ["Frage", "Typ", "Erwartete Antwort", "Erwartete Quelle", "Alte Antwort"]


@pytest.mark.parametrize(
    "content",
    [
        as_csv([HEADER, *TWO], ",", "\n").encode(),
        as_csv([GERMAN, *TWO]).encode("utf-8-sig"),
        as_csv([GERMAN, *TWO]).encode("cp1252"),
        as_csv([HEADER, *TWO], "\t").encode("utf-16"),
        b"sep=;\r\n" + as_csv([["Our questions"], [], HEADER, TWO[0], [""] * 5, HEADER, TWO[1]]).encode(),
        as_csv([["Owner", *map(str.title, HEADER[::-1])], *(["Ada", *row[::-1]] for row in TWO)]).encode(),
        as_workbook(Notes=[["Read me"]], FAQ=[["Our questions"], [], HEADER, *TWO]),
    ],
    ids=["plain", "bom", "windows", "unicode text", "titles and gaps", "own order", "workbook"],
)
def test_a_sheet_is_read_however_it_was_saved(tmp_path, content):
    (tmp_path / "faq").write_bytes(content)

    questions = read_sheet(tmp_path / "faq", "cp1252").questions.values()  # The setting spares Unicode.

    assert [(each.question, each.type, each.expected_answer) for each in questions] == [
        (TWO[0][0], "standard", "4.90 EUR"),
        (TWO[1][0], "no_answer", ""),
    ]


@pytest.mark.parametrize(("source", "copy"), [("faq.csv", "out.xlsx"), ("faq.xlsx", "out.csv")])
def test_results_go_into_a_copy_that_can_be_run_again(greenroom, tmp_path, source, copy):  # noqa: F811
    rows = [[*HEADER, "owner"], [*TWO[0], "=1+1"], [*TWO[1], "Ada"]]
    content = as_workbook(questions=rows) if source.endswith("xlsx") else as_csv(rows).encode()
    write(tmp_path, content, RIGHT | {TWO[1][0]: says("Yes.")}, questions=source)
    began = datetime.now(UTC).date()

    assert result_of(greenroom, "--results", copy)[0] == 1

    header, first, second = read_sheet(tmp_path / copy).grid.rows.values()
    assert header[5:] == ["owner", "last result", "date"]
    assert first[5:7] == ["'=1+1" if copy.endswith("csv") else "=1+1", "pass"]
    assert second[6].startswith("fail (0 of 1 passed, prompt): did not hand off")
    assert began <= date.fromisoformat(second[7]) <= datetime.now(UTC).date()
    assert read_sheet(tmp_path / copy).questions == read_sheet(tmp_path / source).questions
    assert (tmp_path / source).read_bytes() == content


def test_the_copy_is_read_in_the_encoding_that_the_contract_states(greenroom, tmp_path):  # noqa: F811
    question = "Есть ли упаковка?"
    content = as_csv([HEADER, [question, *ROWS["no_answer"]]]).encode("koi8-r")
    write(tmp_path, content, {question: hands_off()}, files={"encoding": "koi8-r"})

    assert result_of(greenroom, "--results", "out.csv")[0] == 0

    with Path("out.csv").open(encoding="utf-8-sig") as copy:
        assert [(row["question"], row["last result"]) for row in csv.DictReader(copy, delimiter=";")] == [
            (question, "pass")
        ]


@pytest.mark.parametrize("copy", ["faq.csv", "out.txt", "nowhere/out.csv"])
def test_a_copy_that_cannot_be_written_is_refused_before_the_run(greenroom, tmp_path, copy):  # noqa: F811
    write(tmp_path, [HEADER, *TWO])

    done = greenroom("suite", "run", "contract.yaml", "--results", copy)

    assert (done.code, copy in done.err, Path("asked").exists()) == (2, True, False)


def test_forty_articles_in_five_topics_take_fifty_five_questions(greenroom, tmp_path):  # noqa: F811
    articles = [f"kb-{number}" for number in range(40)]
    rows = [[f"About {id}?", "standard", "yes", id, "", f"t{at % 5}"] for at, id in enumerate(articles)]
    for topic in range(5):
        rows += [[f"{type} {topic}?", *ROWS[type], f"t{topic}"] for type in ("no_answer", "outdated", "false_premise")]

    def gaps(rows):
        write(tmp_path, [[*HEADER, "topic"], *rows], {row[0]: hands_off() for row in rows}, articles=articles)
        return result_of(greenroom)[1]["gaps"]

    assert (len(rows), gaps(rows)) == (55, [])
    assert gaps(rows[1:-1]) == [
        'article "kb-0" has no standard or edge question of its own',
        'topic "t4" has no question of type false_premise',
    ]
