"""Drives a headless Chromium over its DevTools pipe. The browser can resolve no host."""

import base64
import json
import os
import select
import signal
import subprocess
import time

TIMEOUT = 300
KEYS = {"Tab": (9, ""), "Enter": (13, "\r"), "Escape": (27, ""), "Space": (32, " "), "End": (35, "")}
KEYS |= {f"Arrow{way}": (37 + at, "") for at, way in enumerate(("Left", "Up", "Right", "Down"))}
"""Each key's code, and the text that it types."""


class Browser:
    def __init__(self, profile):
        (their_input, self._output), (self._input, their_output) = os.pipe(), os.pipe()
        command = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
        command += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={profile}", "--remote-debugging-pipe"]
        on_3_and_4 = f'exec 98<&{their_input} 99>&{their_output}; exec "$@" 3<&98 4>&99'
        self._process = subprocess.Popen(
            ["bash", "-c", on_3_and_4, "bash", *command],
            pass_fds=(their_input, their_output),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        os.close(their_input)
        os.close(their_output)
        self._buffer, self._events, self._calls, self._session = bytearray(), [], 0, None
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        self.call("Page.enable")

    def close(self):
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        os.close(self._input)
        os.close(self._output)

    def _receive(self):
        while b"\0" not in self._buffer:
            assert select.select([self._input], [], [], TIMEOUT)[0], "the browser does not answer"
            chunk = os.read(self._input, 1 << 20)
            assert chunk, "the browser has ended"
            self._buffer += chunk
        message, _, self._buffer = self._buffer.partition(b"\0")
        return json.loads(message)

    def call(self, method, **params):
        self._calls += 1
        message = {"id": self._calls, "method": method, "params": params}
        if self._session and not method.startswith("Browser."):
            message["sessionId"] = self._session
        os.write(self._output, json.dumps(message).encode() + b"\0")
        while (answer := self._receive()).get("id") != self._calls:
            self._events.append(answer)
        assert "error" not in answer, answer
        return answer["result"]

    def resize(self, width, height=844):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.settle()

    def settle(self):
        """Wait until the page has handled its events and has been drawn."""
        frames = "new Promise((done) => setTimeout(() => requestAnimationFrame(() => requestAnimationFrame(done))))"
        self.call("Runtime.evaluate", expression=frames, awaitPromise=True)

    def unfold(self):
        self.run("for (const folded of document.querySelectorAll('main details')) folded.open = true")
        self.settle()

    def press(self, key, shift=False):
        """Press and release a key, as a person does."""
        code, text = KEYS[key]
        event = {
            "key": " " if key == "Space" else key,
            "code": key,
            "windowsVirtualKeyCode": code,
            "modifiers": 8 * shift,
        }
        self.call("Input.dispatchKeyEvent", type="keyDown" if text else "rawKeyDown", text=text, **event)
        self.call("Input.dispatchKeyEvent", type="keyUp", **event)
        self.settle()

    def tap(self, selector):
        """Click an element where it is on the screen, which fails if it is out of view or under something."""
        x, y, is_there = self.run(f"""
            const element = document.querySelector({selector!r}), box = element.getClientRects()[0];
            const x = box.left + box.width / 2, y = box.top + box.height / 2;
            return [x, y, element.contains(document.elementFromPoint(x, y))];""")
        assert is_there, f"{selector} cannot be reached"
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)
        self.settle()

    def open(self, path, width=1280):
        self.resize(width)
        self._events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not any(event.get("method") == "Page.loadEventFired" for event in self._events):
            self._events.append(self._receive())

    def run(self, script):
        """What the body of a function returns."""
        found = self.call(
            "Runtime.evaluate", expression=f"(() => {{{script}}})()", returnByValue=True, userGesture=True
        )
        assert "exceptionDetails" not in found, found
        return found["result"].get("value")

    def download(self, selector, folder):
        """Click a link, and give the file that it saves."""
        self.call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(folder))
        name = self.run(f"const link = document.querySelector({selector!r}); link.click(); return link.download")
        deadline = time.monotonic() + TIMEOUT
        while not ((folder / name).exists() and (folder / name).stat().st_size):
            assert time.monotonic() < deadline, f"{name} was not saved"
            time.sleep(0.05)
        return folder / name

    def printed(self, path):
        """On A4."""
        path.write_bytes(base64.b64decode(self.call("Page.printToPDF", paperWidth=8.27, paperHeight=11.69)["data"]))
        return path
