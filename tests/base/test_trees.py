import collections
import dataclasses
import gc
import weakref

import pytest

from asyncexec._base import trees

Pair = collections.namedtuple("Pair", "left right")


class Leaf:
    def __init__(self, number):
        self.number = number


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    item: object


@dataclasses.dataclass
class Derived:
    item: object

    def __post_init__(self):
        self.again = self.item


class Stack(list):
    pass


WRAPPERS = {
    "tuple": lambda item: ("other", item),
    "list": lambda item: [item, 1.5],
    "dict": lambda item: {"key": item},
    "named tuple": lambda item: Pair(None, item),
    "OrderedDict": lambda item: collections.OrderedDict(b=1, a=item),
    "defaultdict": lambda item: collections.defaultdict(list, a=item),
    "list subclass": lambda item: Stack([item]),
    "frozen dataclass": Frozen,
    "dataclass": Derived,
}


def number(leaf):
    return leaf.number


def nested(item, depth, copies=1):
    for _ in range(depth):
        item = [item] * copies
    return item


@pytest.mark.parametrize("outer", WRAPPERS)
@pytest.mark.parametrize("inner", WRAPPERS)
def test_every_kind_of_container_is_walked_alike(outer, inner):
    def wrapped(item):
        return WRAPPERS[outer](WRAPPERS[inner](item))

    leaf = Leaf(7)
    tree = wrapped(leaf)
    replaced = trees.replace(tree, Leaf, number)
    mapped = trees.map_with_paths(lambda path, item: getattr(item, "number", item), tree)
    assert repr(replaced) == repr(mapped) == repr(wrapped(7))
    assert trees.find(replaced, Leaf) == trees.find(mapped, Leaf) == []
    assert trees.find(tree, Leaf) == [leaf]
    for path, item in trees.leaves_by_path(tree).items():
        assert eval(trees.label("tree", path)) is item


def test_leaves_are_met_from_left_to_right_and_once():
    a, b, c = map(Leaf, range(3))
    tree, met = [[a, {"x": b}], a, (c, b)], []
    trees.replace(tree, Leaf, met.append)
    assert met == trees.find(tree, Leaf) == [a, b, c]
    assert list(trees.leaves_by_path(tree).values()) == [a, b, a, c, b]


def test_a_container_with_nothing_to_replace_stays_the_same_object_at_any_depth():
    deep = nested(1, 100_000)
    assert trees.replace([deep, Leaf(1)], Leaf, number)[0] is deep


def test_a_closed_container_is_a_leaf():
    closed = Frozen(Leaf(1))
    tree, is_leaf = [closed, Leaf(2)], dataclasses.is_dataclass
    assert trees.replace(tree, Leaf, number, is_leaf) == [closed, 2]
    assert trees.find(tree, Leaf, is_leaf) == [tree[1]]
    assert trees.leaves_by_path(tree, is_leaf)[0,] is closed


def test_shared_parts_are_visited_once_and_stay_shared():
    tree = nested(Leaf(3), 100, copies=2)
    replaced = trees.replace(tree, Leaf, number)
    for _ in range(100):
        assert replaced[0] is replaced[1]
        replaced = replaced[0]
    assert replaced == 3
    assert len(trees.find(tree, Leaf)) == 1
    with pytest.raises(ValueError, match="may repeat 100,000 entries"):
        trees.leaves_by_path(tree)


def test_a_cycle_is_kept():
    tree = [Leaf(1)]
    tree.append((tree,))
    replaced = trees.replace(tree, Leaf, number)
    assert replaced[0] == 1 and replaced[1][0] is replaced
    with pytest.raises(ValueError, match="nested 128 deep"):
        trees.leaves_by_path(tree)


@pytest.mark.parametrize("walk", [lambda tree: trees.replace(tree, Leaf, number), trees.leaves_by_path])
def test_the_limit_on_depth(walk):
    assert walk(nested(Leaf(1), trees.MAX_DEPTH))
    with pytest.raises(ValueError, match="nested 128 deep"):
        walk(nested(Leaf(1), trees.MAX_DEPTH + 1))


def test_a_walk_keeps_nothing_alive_until_the_next_collection():
    gc.disable()
    try:
        made = weakref.ref(trees.replace([[Leaf(1)]], Leaf, lambda leaf: Leaf(2))[0][0])
        assert made() is None
    finally:
        gc.enable()


def test_copy_all_copies_what_has_nothing_to_replace_too():
    tree, made = [{"key": [1]}, Leaf(2)], []
    replaced = trees.replace(tree, Leaf, number, copy_all=True, made=made)
    tree[0]["key"].append(3)
    assert replaced == [{"key": [1]}, 2]
    assert [new for _, new in made] == [replaced, {"key": [1]}, [1], 2] and made[0][0] is tree
