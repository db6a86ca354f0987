"""Ctrl-C ends the work of the worker threads, wherever it lands."""

import itertools
import sys
import threading
import time

from apriori_db.watch import Watch
from tests.harness.processes import PATIENCE_SECONDS


def test_ctrl_c_just_after_any_lock_is_taken_does_not_hang():
    def slowly(piece):
        time.sleep(0.01)
        return piece

    def interrupted_at(number):
        """Python raises a pending KeyboardInterrupt as a C function returns."""
        taken = itertools.count(1)

        def interrupt(frame, event, _):
            took_lock = (
                event == "c_return" and frame.f_code is threading.Condition.__enter__.__code__
            )
            if took_lock and next(taken) == number:
                raise KeyboardInterrupt

        sys.setprofile(interrupt)
        try:
            answers.append(list(Watch().map(slowly, range(3))))
        except KeyboardInterrupt:
            answers.append(None)

    answers = []
    while not any(answers):
        caller = threading.Thread(target=interrupted_at, args=[len(answers) + 1], daemon=True)
        caller.start()
        caller.join(PATIENCE_SECONDS)
        assert not caller.is_alive()
    assert (answers[0], answers[-1]) == (None, [0, 1, 2])
