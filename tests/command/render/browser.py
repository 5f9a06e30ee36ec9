"""Drives a headless Chromium through its DevTools protocol, over a pair of pipes."""

import base64
import json
import os
import select
import subprocess
from pathlib import Path
from typing import Any

FLAGS = [
    "--headless", "--remote-debugging-pipe", "--no-first-run", "--disable-gpu", "--disable-dev-shm-usage",
    "--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND",
]  # fmt: skip


class Browser:
    def __init__(self, program: str, profile: Path) -> None:
        their_input, self.output = os.pipe()
        self.input, their_output = os.pipe()
        # Chromium has no sandbox for root. It reads descriptor 3 and writes descriptor 4.
        flags = [*FLAGS, f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", program, *flags, "about:blank"],
            stdin=their_input,
            stdout=their_output,
            stderr=subprocess.DEVNULL,
        )
        os.close(their_input)
        os.close(their_output)
        self.unread = b""
        self.call_count = 0
        self.events: list[dict[str, Any]] = []
        self.session: dict[str, str] = {}
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def close(self) -> None:
        """Chromium ends when its pipe does."""
        os.close(self.output)
        self.process.wait(60)
        os.close(self.input)

    def receive(self) -> Any:
        while b"\0" not in self.unread:
            is_ready = select.select([self.input], [], [], 120)[0]
            more = os.read(self.input, 1 << 20) if is_ready else b""
            if not more:
                raise RuntimeError("Chromium has ended, or does not answer")
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method: str, **parameters: Any) -> Any:
        self.call_count += 1
        request = {"id": self.call_count, "method": method, "params": parameters, **self.session}
        os.write(self.output, json.dumps(request).encode() + b"\0")
        while (answer := self.receive()).get("id") != self.call_count:
            pass
        if "error" in answer:
            raise RuntimeError(f"{method}: {answer['error']}")
        return answer["result"]

    def open(
        self, page: Path, width: int = 1200, height: int = 900, scheme: str = "light", scale: float = 1
    ) -> None:
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=scale,
            mobile=False,
        )
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.events.clear()
        self.call("Page.navigate", url=page.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()
        self.settle()

    def seen(self, method: str) -> list[Any]:
        return [event["params"] for event in self.events if event["method"] == method]

    def complaints(self) -> list[Any]:
        return [
            *self.seen("Runtime.exceptionThrown"),
            *self.seen("Runtime.consoleAPICalled"),
            *self.seen("Log.entryAdded"),
        ]

    def requests(self) -> list[str]:
        return [event["request"]["url"] for event in self.seen("Network.requestWillBeSent")]

    def evaluate(self, expression: str) -> Any:
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        if "exceptionDetails" in answer:
            raise RuntimeError(f"{expression}: {answer['exceptionDetails']}")
        return answer["result"].get("value")

    def settle(self) -> None:
        self.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def texts(self, selector: str) -> list[str]:
        return list(
            self.evaluate(f"[...document.querySelectorAll({selector!r})].map(node => node.textContent)")
        )

    def locate(self, selector: str, share: float = 0.5) -> dict[str, float]:
        """Scrolls to the element, and gives the point at that share of its width."""
        node = f"document.querySelector({selector!r})"
        self.evaluate(f"{node}.scrollIntoView({{block: 'center'}})")
        self.settle()
        box = self.evaluate(f"{node}.getBoundingClientRect().toJSON()")
        return {"x": box["x"] + share * box["width"], "y": box["y"] + box["height"] / 2}

    def mouse(self, action: str, point: dict[str, float], **more: Any) -> None:
        self.call("Input.dispatchMouseEvent", type=f"mouse{action}", **point, **more)
        self.settle()

    def drag(self, selector: str, from_share: float, to_share: float) -> None:
        start, end = self.locate(selector, from_share), self.locate(selector, to_share)
        self.mouse("Pressed", start, button="left", clickCount=1)
        self.mouse("Moved", end, button="left")
        self.mouse("Released", end, button="left", clickCount=1)

    def click(self, selector: str) -> None:
        self.drag(selector, 0.5, 0.5)

    def press(self, key: str) -> None:
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key, text="\r" if key == "Enter" else "")
        self.call("Input.dispatchKeyEvent", type="keyUp", key=key)

    def screenshot(self) -> bytes:
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
