"""Drives a page of `fragtrace html` in headless Chromium or Firefox."""
import contextlib
import json
import os

import pytest

from conda import conda_env
from support import need, value, wait_until

try:
    from selenium import webdriver
except ImportError:  # Skipping here would count as a skip even where the long tests are left out.
    webdriver = None
Keys = webdriver and webdriver.Keys

QUIET = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync"]


def need_selenium():
    if webdriver is None:
        pytest.skip("selenium is not installed; run scripts/deps ci")


def start_firefox():
    need_selenium()
    options = webdriver.FirefoxOptions()
    options.binary_location = need("firefox-esr")
    options.add_argument("-headless")
    geckodriver = conda_env("geckodriver", "geckodriver") / "bin/geckodriver"
    firefox = webdriver.Firefox(service=webdriver.firefox.service.Service(str(geckodriver), log_path=os.devnull),
                                options=options)
    firefox.set_window_size(1400, 1000)
    return firefox


def start_chromium():
    need_selenium()
    options = webdriver.ChromeOptions()
    options.binary_location = need("chromium")
    for flag in [*QUIET, "--window-size=1400,1000", *(["--no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    return webdriver.Chrome(service=webdriver.chrome.service.Service(need("chromedriver")), options=options)


def snapshot_of(trace, name):
    return value(trace, f"SELECT max(snapshot_id) FROM snapshots WHERE coalesce(label, kind) = '{name}'")


def choose_site(page, parent, function):
    page.click(f"{parent} button.site[data-function='{function}']")


class Page:
    """Every action waits until the page has finished with it."""

    def __init__(self, driver, path):
        self.driver, self.url = driver, path.as_uri()
        driver.get("about:blank")
        self.keeps_logs = driver.name != "firefox"
        for log in ("browser", "performance") if self.keeps_logs else ():
            driver.get_log(log)
        driver.get(self.url)
        self.settle()

    def script(self, code, *arguments):
        return self.driver.execute_script(code, *arguments)

    def settle(self):
        self.driver.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")
        wait_until(lambda: not self.all("[aria-busy=true]") or self.text("#trouble"), "the page")
        assert not self.text("#trouble")

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def text(self, selector):
        return self.find(selector).text

    def click(self, selector):
        self.centre(selector).click()
        self.settle()

    def centre(self, selector):
        element = self.find(selector)
        self.script("arguments[0].scrollIntoView({block: 'center'})", element)
        return element

    def choose(self, selector, value):
        self.click(f"{selector} option[value='{value}']")

    def type(self, selector, text):
        self.click(selector)
        self.press(text)

    def actions(self):
        return webdriver.ActionChains(self.driver, duration=0)

    def box(self, selector):
        return self.script("return arguments[0].getBoundingClientRect().toJSON()", self.find(selector))

    @contextlib.contextmanager
    def window(self, width, height):
        self.driver.set_window_size(width, height)
        try:
            self.settle()
            yield
        finally:
            self.driver.set_window_size(1400, 1000)

    def press(self, *keys):
        self.actions().send_keys(*keys).perform()
        self.settle()

    def tab_to(self, selector):
        for _ in range(200):
            self.press(Keys.TAB)
            if self.script("return document.activeElement.matches(arguments[0])", selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    def point(self, x, y, click=False):
        """Moves the pointer to a pixel of the map, or just below it, clear of the label above."""
        canvas = self.centre("#map-canvas")
        actions = self.actions().move_to_element_with_offset(
            canvas, x - canvas.size["width"] // 2, y + 2 - canvas.size["height"] // 2)
        (actions.click() if click else actions).perform()

    def figure(self, selector):
        """The exact value behind the first figure in an element."""
        return int(self.find(f"{selector} data").get_attribute("value"))

    def table(self, selector):
        """A table's rows, with exact values for figures and text for the rest."""
        return self.script("""
            return [...document.querySelectorAll(arguments[0] + ' tbody tr')].map((row) => Object.fromEntries(
              [...row.querySelectorAll('[data-column]')].map((cell) => [cell.dataset.column,
                cell.querySelector('data') ? Number(cell.querySelector('data').value) : cell.textContent])));
        """, selector)

    def pixels(self, colour):
        """How many of the map's pixels have a colour of colours.css at full strength, and one away from any edge."""
        return self.script("""
            const hex = getComputedStyle(document.documentElement).getPropertyValue('--' + arguments[0]).trim();
            const wanted = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)).concat(255);
            const canvas = document.getElementById('map-canvas');
            const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
            const found = [];
            for (let i = 0; i < data.length; i += 4) {
              if (wanted.every((value, channel) => data[i + channel] === value)) found.push(i / 4);
            }
            const all = new Set(found);
            const inner = found.filter((at) => [-4, 4, 4 * canvas.width].every((step) => all.has(at + step)));
            const middle = inner[inner.length >> 1] ?? found[found.length >> 1] ?? 0;
            return { count: found.length, x: middle % canvas.width, y: Math.floor(middle / canvas.width) };
        """, colour)

    def assert_quiet(self):
        """Nothing is wrong in the console, and nothing but the page itself was asked for."""
        if not self.keeps_logs:
            return
        assert [entry for entry in self.driver.get_log("browser") if "willReadFrequently" not in entry["message"]] == []
        events = [json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance")]
        urls = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
        assert urls - {"data:,"} == {self.url}
