"""The patches that put a process's paths, sockets and programs under a `Guard`.

A task's children load this package too, under another name and perhaps in another virtual environment. So it uses the
standard library and relative imports only, and runs on Python 3.9.
"""
