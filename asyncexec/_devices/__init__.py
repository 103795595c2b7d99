"""The kinds of device. Each is a *backend*, which users configure, and a *driver*, which the runtime calls.

A driver (``interface``) says which dtypes it holds, gives a kernel for an op or none, and copies arrays in and out. No
op is written for a device: ``cpu`` and ``emulated`` run the op's NumPy code, ``foreign`` runs that code on stand-ins
for another library's arrays, and ``remote`` runs it in another process.

Drivers know nothing of nodes. Whether one has a kernel depends only on the call's types and attributes, so placement
is known at the call.
"""
