"""Letting a reloaded page find its widgets while a cell is running.

A page asks what the kernel supports, and then for the state of all widgets. Both questions wait
behind the running cell. They change nothing, so while a monitor is open they are answered from the
thread that receives them. Only ipykernel 7 has that thread; with another, the page waits.
"""

from typing import Any

CONTROL = "jupyter.widget.control"
_NEEDED = ("shell_channel_thread", "shell_channel_thread_main", "shell_stream", "_publish_status")
_owners: set[object] = set()


def answer_pages(kernel: Any, owner: object, is_on: bool) -> None:
    """On for as long as some owner wants it."""
    (_owners.add if is_on else _owners.discard)(owner)
    if not all(getattr(kernel, name, None) for name in _NEEDED):
        return
    stream, usual = kernel.shell_stream, kernel.shell_channel_thread_main

    async def receive(frames: list[Any]) -> None:
        if not _answered(kernel, frames):
            await usual(frames)

    stream.io_loop.add_callback(lambda: stream.on_recv(receive if _owners else usual, copy=False))


def _answered(kernel: Any, frames: list[Any]) -> bool:
    session, stream = kernel.session, kernel.shell_stream
    try:
        identities, rest = session.feed_identities(frames, copy=False)
        request = session.deserialize(rest, content=False, copy=False)  # Checks its signature.
        content = request["content"] = session.unpack(request["content"])
    except Exception:
        return False  # For the kernel to report.
    kind, comms = request["msg_type"], kernel.comm_manager
    if kind == "kernel_info_request":
        reply = {"status": "ok", **kernel.kernel_info}
        session.send(stream, "kernel_info_reply", reply, request, identities)
    elif kind == "comm_open" and content.get("target_name") == CONTROL:
        comms.comm_open(stream, identities, request)
    elif kind == "comm_msg" and _target(comms, content) == CONTROL:
        comms.comm_msg(stream, identities, request)
    else:
        return False
    # The request is done, and the cell is not.
    for status in ("idle", "busy"):
        kernel._publish_status(status, "shell", request)
    return True


def _target(comms: Any, content: dict[str, Any]) -> str | None:
    return getattr(comms.comms.get(content.get("comm_id")), "target_name", None)
