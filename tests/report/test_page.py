import json
import random
import re
import subprocess
from datetime import UTC, datetime, timedelta
from html import unescape
from itertools import combinations

import pytest

from dagrig.data.changes import Change, Sample
from dagrig.errors import DagrigError
from dagrig.report.graph import NODE_HEIGHT, lay_out
from dagrig.report.masking import Masker
from dagrig.report.page import write_page
from dagrig.report.plain import LONGEST_LOG, plain_run
from dagrig.report.timeline import Timeline, duration
from dagrig.results import Event, Run, Task

START = datetime(2025, 1, 1, tzinfo=UTC)
MARKUP = "<b>bold</b></pre></script><script>document.title='ran'</script>\"><img src=x>"
NO_SECRETS = Masker([])


def seconds(count):
    return timedelta(seconds=count)


def make_run(tasks, events=(), elapsed=60, dag_id="ingest"):
    by_id = {task.id: task for task in tasks}
    return Run(dag_id, "scheduled__1", "success", START, START, seconds(elapsed), by_id, list(events))


def random_tasks(count, seed=0):
    choice = random.Random(seed)
    names = [f"task_{index}" for index in range(count)]
    return [
        Task(name, "PythonOperator", tuple(choice.sample(names[:index], min(index, 2))), state="success", tries=1)
        for index, name in enumerate(names)
    ]


def case(name, outcome="passed", runs=(), message=""):
    return {"name": name, "outcome": outcome, "message": message, "runs": list(runs)}


def everywhere(text, mask=NO_SECRETS):
    """A case that holds `text` in every place where a user's words can stand."""
    task = Task("load", "PythonOperator", state="failed", tries=1, error=ValueError(text), log=text)
    task.xcoms, task.rendered = {"return_value": text}, {"sql": text}
    run = make_run([task], [Event("arrival", seconds(1), seconds(1), label=text)])
    run.warnings = [text]
    sample = Sample({"title": text}, {"title": text + "!"}, ["title"])
    change = Change("postgres", "table", text, "changed", [], 1, {}, changed=1, samples=[sample])
    return case(mask(text), "failed", [plain_run(run, mask, [change])], mask(text))


@pytest.fixture
def page(tmp_path):
    def write(*cases):
        write_page(tmp_path / "report.html", json.loads(json.dumps(cases)), "shop")
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return write


def test_failures_come_first_and_open(page):
    html = page(case("a"), case("b", "skipped"), case("c", "failed"), case("d"))
    found = re.findall(r'<details class="case \w+" data-outcome="\w+"( open)?>.*?"title">(\w)', html, re.DOTALL)
    assert found == [(" open", "c"), ("", "a"), ("", "d"), ("", "b")]


def test_markup_in_data_stays_text(page):
    html = page(everywhere(MARKUP))
    assert "<b>" not in html
    assert "<img" not in html
    assert unescape(html).count(MARKUP) >= 10


def test_passwords_are_masked(page):
    html = page(everywhere("login with s3cr3t-word", Masker(["s3cr3t-word"])))
    assert "s3cr3t" not in html
    assert html.count("login with ***") >= 10


def test_a_long_log_keeps_both_ends_and_no_half_of_a_secret():
    log = "first" + "s3cr3t-word" * LONGEST_LOG + "last"
    kept = plain_run(make_run([Task("a", "Op", log=log)]), Masker(["s3cr3t-word"]))["tasks"][0]["log"]
    assert re.fullmatch(r"first\*+\n… [\d,]+ characters left out …\n\*+last", kept)


def test_text_that_is_not_unicode_is_written(page):
    assert r"caf\udce9" in page(everywhere("caf\udce9"))


def test_a_destination_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(DagrigError, match=r"Cannot write the report to .*: Is a directory"):
        write_page(tmp_path, [], "shop")


@pytest.mark.parametrize("seed", range(3))
def test_boxes_never_overlap_and_edges_run_rightwards(seed):
    graph = lay_out(plain_run(make_run(random_tasks(100, seed)), NO_SECRETS)["tasks"])
    boxes = {node.task["id"]: node for node in graph.nodes}
    assert len(boxes) == 100
    for one, other in combinations(graph.nodes, 2):
        assert one.x != other.x or abs(one.y - other.y) >= NODE_HEIGHT
    for node in graph.nodes:
        assert NODE_HEIGHT / 2 <= node.y <= graph.height - NODE_HEIGHT / 2
        assert all(boxes[name].x + boxes[name].width < node.x for name in node.task["upstream"])


def test_a_week_of_pokes_is_merged_and_still_counted():
    pokes = [Event("poke", seconds(minute * 60), seconds(minute * 60), "wait") for minute in range(10_080)]
    events = plain_run(make_run([Task("wait", "SFTPSensor")], pokes, 7 * 86_400), NO_SECRETS)["events"]
    assert len(events) < 250
    assert sum(event["count"] for event in events) == 10_080


def test_tries_before_a_retry_show_as_failed():
    spans = [("try", 0, 10), ("retry", 10, 90), ("try", 90, 100)]
    events = [Event(kind, seconds(start), seconds(end), "load") for kind, start, end in spans]
    run = plain_run(make_run([Task("load", "Op", state="success", tries=2)], events, 100), NO_SECRETS)
    marks = [(mark.kind, mark.left, mark.width) for mark in Timeline(run).marks(run["tasks"][0])]
    assert marks == [("try failed", 0, 10), ("retry", 10, 80), ("try success", 90, 10)]


def test_the_failed_instance_of_a_large_mapped_task_is_shown(page):
    instances = [Task("each", "Op", map_index=i, state="failed" if i == 777 else "success") for i in range(1000)]
    html = page(case("a", runs=[plain_run(make_run([Task("each", "Op", instances=instances)]), NO_SECRETS)]))
    assert "each[777]" in html
    assert "and 975 more instances" in html


def test_documents_read_as_in_mongosh():
    stored = {
        "_id": '{"$oid": "ab"}',
        "n": '[{"$numberInt": "1"}, {"$numberLong": "1"}, {"$numberDouble": "1.0"}]',
        "at": '{"$date": {"$numberLong": "1735689600000"}}',
    }
    change = Change("mongo", "collection", "a.b", "created", [], 1, {}, added=1, samples=[Sample(None, stored, [])])
    assert plain_run(make_run([]), NO_SECRETS, [change])["changes"][0]["samples"][0]["after"] == {
        "_id": 'ObjectId("ab")',
        "n": "[1, Long(1), 1.0]",
        "at": 'ISODate("2025-01-01T00:00:00.000Z")',
    }


def test_durations():
    assert [duration(value) for value in (0, 0.254, 59.6, 3601, 21_900, 604_800)] == [
        "0s", "0.25s", "1m", "1h", "6h 5m", "7d",
    ]  # fmt: skip


PROBE = """<script>
const visible = () => [...document.querySelectorAll(".case")].filter((entry) => entry.checkVisibility()).length;
const seen = { title: document.title, elements: document.querySelectorAll("b, img").length, all: visible() };
const canvas = document.querySelector("g[data-task=task_99]").closest(".canvas").getBoundingClientRect();
const failed = document.querySelector("g[data-task=task_99]").getBoundingClientRect();
seen.failureInView = failed.left >= canvas.left && failed.right <= canvas.right && failed.bottom <= canvas.bottom;
const filter = document.querySelector("[type=search]");
filter.value = "test_499 ingest";
filter.dispatchEvent(new Event("input", { bubbles: true }));
seen.filtered = visible();
filter.value = "";
filter.dispatchEvent(new Event("input", { bubbles: true }));
document.querySelector("g[data-task=task_99]").dispatchEvent(new Event("click", { bubbles: true }));
seen.opened = [...document.querySelectorAll(".task[open]")].map((row) => row.dataset.task);
seen.overflows = document.documentElement.scrollWidth > innerWidth;
seen.background = getComputedStyle(document.body).backgroundColor;
document.documentElement.textContent = JSON.stringify(seen);
</script>"""


@pytest.mark.slow
@pytest.mark.parametrize(("scheme", "background"), [(1, "rgb(245, 246, 248)"), (0, "rgb(14, 17, 23)")])
def test_500_runs_work_in_chromium(page, tmp_path, scheme, background):
    small, large = (plain_run(make_run(random_tasks(count)), NO_SECRETS) for count in (4, 100))
    large["tasks"][99]["state"] = "failed"
    cases = [case(f"test_{index}", runs=[small]) for index in range(500)]
    probed = tmp_path / "probed.html"
    probed.write_text(page(*cases, everywhere(MARKUP), case("large", "failed", [large])) + PROBE, encoding="utf-8")
    options = [
        *("--headless", "--no-sandbox", "--dump-dom", "--window-size=1280,900", f"--user-data-dir={tmp_path}/profile"),
        *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
        f"--blink-settings=preferredColorScheme={scheme}",
    ]

    shown = subprocess.run(["chromium", *options, probed.as_uri()], capture_output=True, text=True, timeout=120)

    assert json.loads(re.search(r"\{.*\}", shown.stdout)[0]) == {
        "title": "shop · dagrig",
        "elements": 0,
        "all": 502,
        "filtered": 1,
        "opened": ["task_99"],
        "failureInView": True,
        "overflows": False,
        "background": background,
    }


@pytest.mark.parametrize(("elapsed", "labels"), [(0.77, "0s 0.2s 0.4s 0.6s"), (4 * 3600, "0s 1h 2h 3h"), (0, "0s")])
def test_the_axis_has_round_ticks_however_short_the_run(elapsed, labels):
    timeline = Timeline(plain_run(make_run([], elapsed=elapsed), NO_SECRETS))
    assert [label for _, label in timeline.ticks()] == labels.split()
