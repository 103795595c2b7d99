"""A scheduler that a test drives by hand, with no threads, and with every invariant checked after each step."""

import contextvars
from types import SimpleNamespace

from asyncexec._scheduler.budget import Budget
from asyncexec._scheduler.cancellation import cancel_group
from asyncexec._scheduler.failure import Failure
from asyncexec._scheduler.invariants import validate
from asyncexec._scheduler.node import NEW, Node, Value, next_node_id
from asyncexec._scheduler.ready_queue import ReadyQueue
from asyncexec._scheduler.scheduler import Hooks, Scheduler
from asyncexec._scheduler.signal import wake_all

_PURE = {
    "pure": True,
    "tolerant": False,
    "mutates": 0,
    "targets": 0,
    "is_opaque": False,
    "runs_users_code": False,
    "replaces_target": False,
    "is_assignment": False,
    "is_short": True,
    "cost": 1,
}
# The fields of each kind of plan, where they differ from a pure op's.
KINDS = {
    "pure": {},
    "impure": {"pure": False, "is_opaque": True, "runs_users_code": True},
    "write": {"mutates": 1, "targets": 1},
    "overwrite": {"mutates": 1, "targets": 1, "replaces_target": True},
    "assign": {"pure": False, "is_assignment": True, "replaces_target": True},
    "assign_add": {"pure": False, "is_assignment": True},
    "store": {"pure": False, "tolerant": True, "targets": 1, "replaces_target": True},
}


class Data:
    """Stands for an array of 100 bytes."""

    nbytes = 100

    def __init__(self, content):
        self.content = content


def compute(kind, name, contents):
    """What a node gives: its name and all that it read, so that any mix-up shows."""
    if kind == "store":
        return contents[0] if contents[1] is None else contents[1]
    return hash((name, *contents[kind in ("overwrite", "assign") :]))


class Driven:
    def __init__(self, max_nodes=1000, max_bytes=10**6):
        self.queue = ReadyQueue()
        self.skipped = []  # the names of the writes that were logged
        self.finished = set()  # and of the nodes that ran
        hooks = Hooks(self._post, lambda _: None, lambda *_: None, lambda name, site: self.skipped.append(name))
        self.scheduler = Scheduler(Budget(max_nodes, max_bytes), hooks)

    def _post(self, command):
        self.scheduler.inbox.append(command)

    def settle(self):
        """What a thread of the runtime does after each transition."""
        scheduler = self.scheduler
        scheduler.absorb()
        while scheduler.woken or scheduler.inbox or scheduler.released:
            woken, scheduler.woken = scheduler.woken, []
            wake_all(woken)
            scheduler.absorb()
        validate(scheduler)

    def constant(self, content=0):
        return Value(next_node_id(), None, Data(content))

    def add(self, name, *inputs, kind="pure", group=None, caller=None, **fields):
        """Enqueue a node, and give its value. The scheduler hears of it at the next step."""
        plan = SimpleNamespace(**_PURE | KINDS[kind] | fields, kind=kind, op=SimpleNamespace(name=name, reports=False))
        plan.pool = SimpleNamespace(queue=self.queue)
        node = Node.__new__(Node)
        node.id, node.plan, node.queue, node.state = next_node_id(), plan, self.queue, NEW
        node.arguments, node.caller, node.context = list(inputs), caller, contextvars.Context()
        node.pure, node.tolerant, node.overwrites, node.opaque = plan.pure, plan.tolerant, plan.mutates, plan.is_opaque
        node.demanded = node.runs_alone = False
        node.parent = node.stages = node.older = node.newer = node.run = node.record = None
        node.code, node.offset, node.module, node.environment = name, 0, None, None
        node.group, node.priority = group, 0 if group is None else group.priority
        value = Value(node.id, None)
        value.cell = self.scheduler.new_cell(value, node)
        node.outputs = (value.cell,)
        self.scheduler.inbox.append(node)
        return value

    def start(self):
        """Take the next node as a worker would, or give None."""
        self.settle()
        return self.scheduler.start_next(self.queue)

    def finish(self, node, error=None):
        if error is None:
            self.finished.add(node.plan.op.name)
            contents = [data and data.content for data in node.operands()]
            self.scheduler.complete(node, [Data(compute(node.plan.kind, node.plan.op.name, contents))])
        else:
            failure = Failure(error)
            failure.retrieved = True
            self.scheduler.abort(node, failure)
        self.settle()

    def run(self):
        """Run all that is pending, one node at a time, and give the names in that order."""
        names = []
        while (node := self.start()) is not None:
            names.append(node.plan.op.name)
            self.finish(node)
        assert not self.scheduler.pending
        return names

    def cancel(self, group):
        group.open, group.cancelled = False, True
        self._post(lambda: cancel_group(self.scheduler, group))
        self.settle()

    def set_aside(self):
        self.settle()
        return [node.plan.op.name for node in self.scheduler.aside.nodes]
