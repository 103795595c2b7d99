"""The examples in NumPy's own docstrings, with only the import changed."""

from tests.support.docstrings import compare_all


def test_no_statement_differs_in_silence(executor):
    outcomes = compare_all()
    differences = list(filter(None, outcomes))
    # Where NumPy gives back its argument, a handle may give a view of all of it.
    assert {each.statement.strip() for each in differences if not each.is_loud} <= {"x is y"}
    assert len(outcomes) > 4000 and len(differences) < len(outcomes) / 100
