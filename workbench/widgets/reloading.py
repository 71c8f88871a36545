"""Letting a reloaded page find its widgets while a cell is running.

A page first asks what the kernel supports, and that question waits behind the running cell. Once
it knows, it fetches the widgets through a subshell, which does not wait. So while a monitor is
open, the question is answered from the thread that receives it. That needs ipykernel 7.
"""

from typing import Any

_NEEDED = ("shell_channel_thread", "shell_channel_thread_main", "shell_stream", "_publish_status")
_open: set[object] = set()


def answer_pages(kernel: Any, owner: object, is_on: bool) -> None:
    """On for as long as some owner wants it."""
    (_open.add if is_on else _open.discard)(owner)
    if not all(getattr(kernel, name, None) for name in _NEEDED):
        return
    stream, session, usual = kernel.shell_stream, kernel.session, kernel.shell_channel_thread_main

    async def receive(frames: list[Any]) -> None:
        try:
            identities, rest = session.feed_identities(frames, copy=False)
            request = session.deserialize(rest, content=False, copy=False)  # checks its signature
        except Exception:
            request = None  # For the kernel to report.
        if request is None or request["msg_type"] != "kernel_info_request":
            await usual(frames)
            return
        kernel._publish_status("busy", "shell", request)
        reply = {"status": "ok", **kernel.kernel_info}
        session.send(stream, "kernel_info_reply", reply, request, identities)
        kernel._publish_status("idle", "shell", request)

    stream.io_loop.add_callback(lambda: stream.on_recv(receive if _open else usual, copy=False))
