"""The status page in a real browser, on a store of 80 materialized views."""

import os
import shutil
import signal
import threading
import time
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

import deltaic
from jobs import append, eventually
from serving import Server

pytestmark = pytest.mark.xdist_group("page")
MARKUP = "<img src=x onerror=\"document.title='run'\">"
LONG = "mart_finance_revenue_by_region_and_channel_"
WIDE = "売上の合計と地域別の平均値と前年比の一覧表の最新版"


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert program and driver, "chromium and chromedriver are not on PATH; run the tests with `make test`"
    options = webdriver.ChromeOptions()
    options.binary_location = program
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync", "dev-shm-usage"]
    flags = [
        "--headless",
        "--no-first-run",
        f"--user-data-dir={tmp_path_factory.mktemp('profile')}",
        *(f"--disable-{q}" for q in quiet),
    ]
    flags.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    for flag in flags:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        yield started


class Page:
    def __init__(self, browser, server):
        self.browser, self.server = browser, server

    def open(self, key="", width=1400, height=900):
        self.browser.execute_cdp_cmd(
            "Emulation.setDeviceMetricsOverride",
            {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False},
        )
        self.browser.get("about:blank")
        self.browser.get(f"{self.server.address}#{key}")
        eventually(lambda: self.texts("main section"))

    def run(self, script, *arguments):
        return self.browser.execute_script("const all = (s) => [...document.querySelectorAll(s)];" + script, *arguments)

    def texts(self, selector):
        return self.run("return all(arguments[0]).map(e => e.textContent)", selector)

    def find(self, selector):
        return eventually(lambda: self.browser.find_elements(By.CSS_SELECTOR, selector))[0]

    def shows(self, name):
        eventually(lambda: self.texts("h2") and self.texts("h2")[0].startswith(name + " ") and self.texts("main pre"))

    def is_in_sight(self, selector):
        return self.run(
            """const box = all(arguments[0])[0].getBoundingClientRect();
               return box.top >= 0 && box.bottom <= innerHeight && box.right <= innerWidth""",
            selector,
        )

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page") / "shop"
    with deltaic.open(folder) as store:
        store.sql(f"""CREATE TABLE sales (region TEXT, "the amount" INT); INSERT INTO sales VALUES ('north', 1);
            CREATE MATERIALIZED VIEW totals AS
              SELECT region, sum("the amount") + 9007199254740992 AS total FROM sales GROUP BY ALL;
            CREATE MATERIALIZED VIEW "{WIDE}" AS SELECT max(total) AS most FROM totals;
            CREATE MATERIALIZED VIEW shares AS SELECT "the amount" / most AS share
              FROM sales, "{WIDE}" WHERE concat({"region, most, " * 9} region) <> '';
            CREATE VIEW plain AS FROM totals; CREATE TABLE "<b>""t" (s TEXT);
            CREATE MATERIALIZED VIEW numbers AS SELECT s::INT FROM "<b>""t";
            CREATE TABLE still (i INT)""")
        store.sql(
            "".join(
                f"CREATE MATERIALIZED VIEW {LONG}{i} AS FROM {f'{LONG}{i // 2}' if i else 'still'};" for i in range(76)
            )
        )
    return folder


@pytest.fixture
def store(template):
    with deltaic.open(shutil.copytree(template, "shop")) as opened:
        yield opened


@pytest.fixture
def page(store, chromium):
    with Server("shop") as server:
        chromium.get_log("browser")
        yield Page(chromium, server)
        chromium.get("about:blank")


@contextmanager
def live_writer(store):
    def write():
        while not stop.wait(0.05):
            store.sql("INSERT INTO sales VALUES ('north', 1); REFRESH")

    stop = threading.Event()
    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield
    finally:
        stop.set()
        writer.join()


def test_trouble_shows_in_the_header_and_on_its_box(store, page):
    page.open()
    assert (page.texts("h1"), page.texts("#troubles")) == (["shop"], ["all current"])
    append("clicks.ndjson", *({"ts": f"2026-01-01 10:0{m}:00"} for m in (0, 5, 1)), MARKUP + "\n")
    store.sql("""CREATE SOURCE clicks FROM 'clicks.ndjson' WITH (event_time = 'ts', on_error = 'skip');
                 CREATE CONTINUOUS TABLE minutes AS
                   SELECT date_trunc('minute', ts) AS m, count(*) FROM clicks GROUP BY m""")
    with pytest.raises(deltaic.QueryError):
        store.sql('INSERT INTO "<b>""t" VALUES (\'<i>x</i>\'); REFRESH')
    eventually(
        lambda: (
            page.texts("#troubles > *") == ["1 failing: numbers", "2 with rejects or other odd rows: clicks, minutes"]
        )
    )
    assert page.texts("#graph .troubled small") == ["1 reject · source", "1 reject · continuous table"]
    assert page.run("return getComputedStyle(all('#troubles .failing')[0]).backgroundColor") == "rgb(194, 47, 47)"
    page.find("#troubles .failing a").click()
    page.shows("numbers")
    assert "<i>x</i>" in page.texts(".error")[0]
    page.find("#troubles .troubled a").click()
    eventually(lambda: MARKUP in page.texts("td"))
    assert page.texts("td")[0].startswith(time.strftime("%Y-%m"))
    assert (page.texts("img, b, i"), page.browser.title) == ([], "shop · Deltaic")
    loaded = page.run("return performance.getEntriesByType('resource').map(entry => entry.name)")
    assert all(address.startswith(page.server.address.partition("?")[0]) for address in loaded)
    assert page.browser.get_log("browser") == []


def test_every_name_fits_its_box_and_no_edge_passes_behind_one(page):
    page.open("totals")
    assert {WIDE, "plain", f"{LONG}75"} <= set(page.texts("#graph strong")) and len(page.texts("#graph a")) == 84
    assert page.run("return all('#graph a').filter(a => a.scrollWidth > a.offsetWidth).length") == 0
    hidden = """const boxes = all('#graph a').map(a =>
            [a.offsetLeft + 8, a.offsetTop, a.offsetLeft + a.offsetWidth - 8, a.offsetTop + a.offsetHeight]);
        const isInside = ({x, y}) =>
            boxes.some(([left, top, right, bottom]) => x > left && x < right && y > top && y < bottom);
        return all('#graph path').map(path => [...Array(50).keys()]
            .some(i => isInside(path.getPointAtLength(path.getTotalLength() * i / 50))))"""
    assert page.run(hidden) == [False] * 82
    assert len(page.texts("#graph path.marked")) == 3
    assert sorted(page.texts("main dd a")) == sorted(["sales", "plain", WIDE])
    page.open("sales")
    page.shows("sales")
    assert '"the amount" INTEGER' in page.texts("main pre")[0]


@pytest.mark.parametrize("size", [(1400, 900), (375, 700)])
def test_one_object_of_many_is_found_by_the_keyboard(store, page, size):
    page.open("sales", *size)
    with live_writer(store):
        page.press("/", "channel_37")
        eventually(lambda: page.texts("#found a") == [f"{LONG}37"])
        page.press(Keys.ENTER)
        page.shows(f"{LONG}37")
        assert page.is_in_sight("h2") and page.run("return document.documentElement.scrollWidth") <= size[0]
        page.press(Keys.TAB, Keys.ENTER)
        page.shows(f"{LONG}18")
        page.press(Keys.TAB, Keys.TAB, Keys.ENTER)
        page.shows(f"{LONG}36")
        page.run("all('#graph a[data-key=totals]')[0].focus()")
        page.press(Keys.ENTER)
        page.shows("totals")
        time.sleep(0.5)
        assert page.run("return document.activeElement.dataset.key") == "totals"


def test_a_live_writer_takes_no_selection_scrolling_or_click(store, page):
    page.open("shares")
    with live_writer(store):
        page.find(".plan")
        page.run("getSelection().selectAllChildren(all('main pre')[0]); all('.plan')[0].scrollLeft = 40")
        seen = set()
        eventually(lambda: seen.add(page.texts("#summary")[0]) or len(seen) > 3)
        assert page.run("return [getSelection().toString().slice(0, 31), all('.plan')[0].scrollLeft]") == [
            "CREATE MATERIALIZED VIEW shares",
            40,
        ]
        for name in ["sales", "totals"] * 3:
            box = page.find(f"#graph a[data-key={name}]")
            page.run("arguments[0].scrollIntoView({block: 'center', inline: 'center'})", box)
            ActionChains(page.browser, duration=0).click_and_hold(box).pause(0.25).release().perform()
            assert page.run("return location.hash") == f"#{name}"


def test_recent_changes_have_both_rows_of_each_update_and_say_when_they_are_a_sample(store, page):
    store.sql("INSERT INTO sales VALUES ('north', 1); REFRESH;" * 2)
    page.open("totals")
    store.sql("INSERT INTO sales VALUES ('north', 1); REFRESH")
    totals = [(2**53 + n, 2**53 + n + 1) for n in (3, 2, 1)]
    expected = [row for old, new in totals for row in (f"\u2212north{old}", f"+north{new}")]
    eventually(lambda: page.texts("tr.added, tr.removed") == expected)
    store.sql("INSERT INTO sales SELECT 'a  ' || range, 1 FROM range(100); REFRESH")
    eventually(lambda: "a sample of 8 of 100 rows" in page.texts("tbody th")[0])
    assert page.find("tr.added td:nth-child(2)").text.startswith("a  ")


def test_a_link_goes_by_name(store, page):
    store.sql("""INSERT INTO "<b>""t" VALUES (1); REFRESH""")
    page.open("numbers")
    eventually(lambda: len(page.texts(".chart rect")) == 2)
    store.sql("DROP MATERIALIZED VIEW numbers; CREATE TABLE another (i INT)")
    eventually(lambda: page.texts("main") == ["numbers was not found in this store."])
    store.sql("CREATE MATERIALIZED VIEW numbers AS SELECT 42")
    eventually(lambda: page.texts("main pre") and page.texts("main pre")[0].endswith("42"))
    assert len(page.texts(".chart rect")) == 1


def test_a_server_that_hangs_is_warned_of_until_it_answers(page):
    page.open("totals", 375, 700)
    page.shows("totals")
    page.server.process.send_signal(signal.SIGSTOP)
    page.run("scrollTo(0, 500)")
    eventually(page.find("#warning").is_displayed)
    assert page.is_in_sight("#warning") and page.run("return scrollY") > 0
    page.server.process.send_signal(signal.SIGCONT)
    eventually(lambda: not page.find("#warning").is_displayed())
