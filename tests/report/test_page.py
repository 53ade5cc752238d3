"""The page as a reader uses it: its summary, on a phone, and by keyboard."""

import pytest

from sentlm.report.render import output
from tests.report import planted
from tests.support import Project

MODELS, TASKS = [f"m{n}" for n in range(40)], [f"task{n}" for n in range(7)]
FILE = """
tables:
  long: {from: fit, rows: model, columns: task, mean: task, delta: {model: m0}}
  sizes: {from: fit, metric: details.parameters, where: {task: task0, model: [m0, m1]}, rows: model}
figures:
  last: {title: The last one, from: fit, where: {model: [m0, m1]}, rows: task, columns: model}
findings:
  - claim: Small models win.
    rules:
      - {says: m0 beats m39, pair: task, above: 0,
         left: &m0 {from: fit, where: {model: m0}}, right: &m39 {from: fit, where: {model: m39}}}
  - claim: Large models win.
    scope: on made-up scores only
    rules:
      - &wins {says: m39 beats m0, left: *m39, right: *m0, pair: task, above: 0}
      - {<<: *wins, says: It does so by far, above: 20}
  - {claim: It is so again., rules: [*wins]}
"""
FOCUSED = """
    const element = document.activeElement, box = element.getBoundingClientRect();
    const middle = document.elementFromPoint(box.left + box.width / 2, box.top + Math.min(box.height / 2, 8));
    return [element.dataset.key ?? element.textContent.trim(), element.contains(middle)];"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    def answer(_, model, task, seed):
        score = 10 + int(model[1:]) + 3 * int(task[4:]) + planted.noise(model, task, seed)
        return {"metrics": {"test": score}, "details": {"parameters": 42_019_584}}

    study = planted.Study(Project(tmp_path_factory.mktemp("page")))
    study.plant(answer, fit={"grid": {"model": MODELS, "task": TASKS}, "repeats": 3})
    output.write(study.report(FILE), study.project.folder / "out")
    return study.project.folder / "out/index.html"


def texts(browser, selector):
    return browser.run(f"return [...document.querySelectorAll({selector!r})].map((one) => one.innerText.trim())")


def top_of(browser, identifier):
    return browser.run(f"return document.getElementById({identifier!r}).getBoundingClientRect().top")


@pytest.mark.parametrize("width", [390, 1280])
def test_the_summary_counts_the_findings_and_leads_to_the_evidence_of_each(page, browser, width):
    browser.open(page, width)
    assert texts(browser, "#tally a") == ["2 hold", "1 does not hold"] and top_of(browser, "tally") < 300
    assert texts(browser, "#findings-holds .scope")[0] == "Scope: on made-up scores only."
    assert texts(browser, "#findings-holds ul li") == ["holdss m39 beats m0", "holdss It does so by far"]  # marked s
    browser.tap('#findings a[href="#scorecard/2"]')
    assert "Large models win." in browser.run(FOCUSED)[0] and browser.run(FOCUSED)[1]


def test_a_phone_has_a_short_page_and_the_contents_at_hand_wherever_it_is(page, browser):
    browser.open(page, 390)
    assert browser.run("return document.documentElement.scrollHeight") < 2 * 844
    for name in ("long", "last", "appendix/versions", "long"):
        browser.tap("header button")
        browser.tap(f'nav a[href="#x-{name}"]')
        assert browser.run(f"return document.getElementById('x-{name}').open && !contents.checkVisibility()")
        assert 48 <= top_of(browser, f"x-{name}") < 844 and browser.run(FOCUSED)[1]
    browser.run("scrollBy(0, 1500)")
    browser.tap("header a")
    assert 0 < top_of(browser, "tally") < 300


def test_a_trace_says_how_its_entries_combine_and_can_be_closed_from_its_end(page, browser):
    browser.open(page, 390)
    browser.unfold()
    browser.run("""document.querySelector('[data-key="long/m5/Mean/delta"]').click()""")
    first, second, _ = texts(browser, "dialog .step")
    assert first.startswith("It is model=m5 (2") and ") minus model=m0 (1" in first
    assert second.startswith("model=m5: It is the mean of 7 numbers: task=task0 (1")
    browser.run("for (const one of dialog.querySelectorAll('details')) one.open = true; dialog.scrollTop = 1e6")
    assert browser.run("return dialog.scrollTop") > 1000
    browser.tap("dialog button")
    assert not browser.run("return dialog.open")

    browser.run("""document.querySelector('[data-key="sizes/m0"]').click()""")
    assert "details.parameters 42019584" in texts(browser, "dialog")[0]
    assert "underline" in browser.run("return getComputedStyle(document.querySelector('td .number')).textDecoration")


@pytest.mark.parametrize(("width", "is_split"), [(390, True), (1024, False)])
def test_a_wide_table_stays_a_table_whose_columns_line_up(page, browser, width, is_split):
    browser.open(page, width)
    browser.unfold()
    parts = browser.run("""
        return [...document.querySelectorAll("#x-long table:not([hidden])")].map((table) => ({
          heads: [...table.tHead.lastElementChild.cells].map((cell) => cell.innerText),
          layouts: new Set([...table.tBodies[0].rows].map((row) =>
            [...row.cells].map((cell) => cell.getBoundingClientRect().right).join())).size,
          right: table.getBoundingClientRect().right,
        }));""")
    assert (len(parts) > 1) == is_split
    assert all(part["heads"][0] == "model" and part["layouts"] == 1 and part["right"] <= width for part in parts)
    assert [head for part in parts for head in part["heads"][1:]] == [*TASKS, "score", "Δ"]


def test_sorting_one_part_of_a_table_sorts_them_all(page, browser):
    browser.open(page, 390)
    browser.unfold()
    browser.run("document.querySelector('#x-long table:last-child').scrollIntoView()")
    browser.tap("#x-long table:last-child th:last-child .sort")
    firsts = texts(browser, "#x-long table:not([hidden]) tbody tr:first-child td:first-child")
    assert len(firsts) > 1 and set(firsts) == {"m39"} and browser.run(FOCUSED)[0] == "Δ"


def test_the_first_tab_skips_the_contents_and_each_table_is_one_stop(page, browser):
    browser.open(page)
    browser.press("Tab")
    assert browser.run(FOCUSED) == ["Skip to the report", True]
    browser.press("Enter")
    stops = []
    while len(stops) < 40:
        browser.press("Tab")
        if not browser.run("return document.querySelector('main').contains(document.activeElement)"):
            break
        stops.append(browser.run(FOCUSED))
    assert 15 < len(stops) < 40 and all(is_seen for _, is_seen in stops)
    assert {"The last one", "Table as LaTeX", "Versions"} <= {text for text, _ in stops}


def test_space_sorts_and_the_arrows_reach_every_number_without_hiding_it(page, browser):
    browser.open(page)
    browser.run("document.querySelector('#x-long summary').focus()")
    for key in ("Tab", "ArrowRight"):
        browser.press(key)
    assert browser.run(FOCUSED) == ["task0", True]
    before = browser.run("return scrollY")
    browser.press("Space")
    assert texts(browser, "#x-long tbody tr td:first-child")[-1] in ("m0", "m1")
    assert browser.run("return scrollY") == before

    browser.press("End")
    browser.run("document.activeElement.scrollIntoView()")
    seen = []
    for _ in range(12):  # each lies under the headings, which stay at the top of the window, until it is reached
        browser.press("ArrowUp")
        seen.append(browser.run(FOCUSED))
    assert len({key for key, _ in seen}) == 12 and all(is_seen for _, is_seen in seen)

    browser.press("Enter")
    assert seen[-1][0] in texts(browser, "dialog[open] h2")[0]
    browser.press("Escape")
    assert browser.run(FOCUSED) == seen[-1]
