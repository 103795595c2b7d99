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
