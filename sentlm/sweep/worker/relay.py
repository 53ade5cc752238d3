"""Carries the output of a run's processes into the log, capped and redacted, whatever writes it."""

import codecs
import os
import sys

from sentlm.sweep.store.logs import OutputCap
from sentlm.utils.redaction import redact_stream, redacted

_PIPE_BYTES = 1 << 20
"""The most that a pipe holds, so one read empties it."""
_LONGEST_SECRET = 4096


class Relay:
    """A pipe that a worker's children have as their standard output and error, and that the worker empties."""

    def __init__(self) -> None:
        self.reading_end, self.writing_end = os.pipe()
        os.set_blocking(self.reading_end, False)
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._cap = OutputCap()
        self._last_word = ""
        """It waits for the next read, which may have the rest of a secret."""
        self._is_open = True

    def pass_on(self) -> None:
        """Move what the pipe holds into the log."""
        try:
            content = os.read(self.reading_end, _PIPE_BYTES)
        except BlockingIOError:
            return
        text = self._last_word + self._decoder.decode(content)
        end = max(len(text) - _LONGEST_SECRET, *(text.rfind(space) + 1 for space in " \n"))
        self._cap.write(redacted(text[:end]))
        self._last_word = text[end:]

    def redirect_own_output(self) -> None:
        """Make the pipe the output of this process, which is a fork of the worker."""
        for descriptor, name in ((1, "stdout"), (2, "stderr")):
            os.dup2(self.writing_end, descriptor)
            # The stream of a file believes that it can seek, so a run that changed its encoding would fail.
            old = getattr(sys, name)
            new = os.fdopen(descriptor, "w", buffering=1, encoding=old.encoding, errors=old.errors, closefd=False)
            setattr(sys, name, new)
            setattr(sys, f"__{name}__", new)
            redact_stream(old)  # a logging handler may hold it
        os.close(self.reading_end)
        os.close(self.writing_end)

    def end_of_run(self) -> None:
        """Write the end of what was held back, and give the next run its own allowance."""
        if self._last_word:
            self._cap.write(redacted(self._last_word))
            self._last_word = ""
        self._cap.end_of_run()

    def close(self) -> None:
        """Write the last words of processes that have ended."""
        if self._is_open:
            self._is_open = False
            self.pass_on()
            self.end_of_run()
            os.close(self.reading_end)
            os.close(self.writing_end)
