"""Which device an op runs on, and which copies that takes. The rules are those of TensorFlow's eager mode.

``scope`` holds what is in force for a thread or task. ``rules``, ``memory_types`` and ``policy`` are pure functions of
that and of the operands' types. So placement is known at the call, and never depends on timing or on data.
"""
