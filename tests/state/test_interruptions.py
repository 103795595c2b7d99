"""Finalisers and signal handlers that use a variable in the middle of another call."""

from tests.support.cases import script


def test_assign_add_from_a_finaliser_loses_no_update():
    total, calls = script("""
        counter, freed = ae.Variable(0), []

        class Lease:
            def __init__(self):
                self.cycle = self

            def __del__(self):
                counter.assign_add(1)
                freed.append(1)

        for i in range(2000):
            gc.set_threshold(1 + i % 40)
            Lease()
            counter.assign_add(1)
        gc.collect()
        report((int(counter.read().resolve(5)), 2000 + len(freed)))
    """)
    assert total == calls


def test_a_signal_handler_can_save_whatever_call_it_interrupts(tmp_path):
    outcomes = script(f"""
        step, outcomes = ae.Variable(0), []

        def checkpoint(*_):
            outcomes.append(outcome(lambda: ae.sync.save({str(tmp_path / "m.npz")!r}, dict(step=step), timeout=3)))

        signal.signal(signal.SIGALRM, checkpoint)
        while len(outcomes) < 40 and not any(outcomes):
            before = len(outcomes)
            signal.setitimer(signal.ITIMER_REAL, 0.001)
            while len(outcomes) == before:
                step.assign_add(1)
        report(outcomes)
    """)
    assert set(outcomes) == {None}


def test_updates_of_a_part_from_a_signal_handler_are_not_lost():
    for totals, calls in script(
        """
        def count(size):
            table, handled = ae.Variable(np.zeros(size, int)), []

            def handler(*_):
                table.assign_add_at(0, 1)
                handled.append(1)

            signal.signal(signal.SIGALRM, handler)
            calls = 0
            for turn in range(200):
                signal.setitimer(signal.ITIMER_REAL, 0.0002)
                while len(handled) == turn:
                    table.assign_add_at([0, 1], 1)
                    calls += 1
            return table[:2].resolve(20).tolist(), [calls + len(handled), calls]

        report([count(4), count(40_000)])
    """,
        seconds=60,
    ):
        assert totals == calls
